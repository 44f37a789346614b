"""Heartbeats of the workers and the sweep, so that a dead one is not mistaken for an idle one."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models.functions import Now

from ledger import db
from ledger.db.compiled import Compiled
from ledger.models import Heartbeat

WORKER, SWEEP = "worker", "sweep"
SILENT_AFTER = timedelta(seconds=30)
# A little longer than the gap between a worker's beats.
MISSED_AFTER = timedelta(seconds=7)
_BEATS = Compiled(Heartbeat.objects.values_list("name", "at"))


@dataclass(frozen=True)
class Liveness:
    worker_at: datetime | None
    sweep_at: datetime | None
    silent: list[str]


def beat(name: str) -> None:
    db.run("heartbeat", name=name)


def is_anyone_working() -> bool:
    """Whether a Celery message would be read soon. True if the database cannot say."""
    try:
        return Heartbeat.objects.filter(
            name__in=[WORKER, SWEEP], at__gte=Now() - MISSED_AFTER
        ).exists()
    except db.UNAVAILABLE:
        return True
    finally:
        db.release()


def read() -> Liveness:
    seen, since = dict(_BEATS()), db.now() - SILENT_AFTER
    silent = [name for name in (WORKER, SWEEP) if name not in seen or seen[name] < since]
    return Liveness(seen.get(WORKER), seen.get(SWEEP), silent)
