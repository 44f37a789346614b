"""Logging 429s. A run of identical ones is one entry, so a caller's loop cannot fill the disk.

An entry is never edited, so its run is counted in memory until it ends.
"""

import logging
import threading
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from ledger import db
from ledger.models import Suppression
from ledger.workers import shutdown

logger = logging.getLogger(__name__)

# A caller's runs end when it has had no 429 for the first of these, or have lasted the second.
QUIET, LONGEST = timedelta(seconds=2), timedelta(minutes=1)
MOST_RUNS_OF_A_CALLER = 20_000
FLUSH_SECONDS = 0.25

_lock = threading.Lock()
_runs: defaultdict[str, dict[tuple[Any, ...], Suppression]] = defaultdict(dict)


def add(columns: dict[str, Any]) -> None:
    now, identity = timezone.now(), tuple(columns.values())
    with _lock:
        if not _runs:
            threading.Timer(FLUSH_SECONDS, _write_ended).start()
        theirs = _runs[columns["caller"]]
        if run := theirs.get(identity):
            run.count, run.last_at = run.count + 1, now
        else:
            theirs[identity] = Suppression(at=now, count=1, **columns)


def write(*, only_ended: bool = False) -> None:
    now = timezone.now()
    with _lock:
        callers = [c for c in _runs if not only_ended or _has_ended(list(_runs[c].values()), now)]
        ended = [run for caller in callers for run in _runs.pop(caller).values()]
        if _runs:
            threading.Timer(FLUSH_SECONDS, _write_ended).start()
    try:
        Suppression.objects.bulk_create(ended)
    except db.UNAVAILABLE:
        logger.warning("%s rate-limited repeats could not be logged", sum(r.count for r in ended))
    finally:
        db.release()


def _write_ended() -> None:
    write(only_ended=not shutdown.stopping.is_set())


def _has_ended(runs: list[Suppression], now: datetime) -> bool:
    is_quiet = now - max(run.last_at or run.at for run in runs) >= QUIET
    return is_quiet or now - runs[0].at >= LONGEST or len(runs) >= MOST_RUNS_OF_A_CALLER
