"""Asking workers for their periodic jobs: often when there is work, and seldom when there is none.

A Celery message costs ten times as much as a query, so an idle system mostly just queries.
"""

import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from console.audit import sealing
from console.celery import app
from ledger import db, reencryption
from ledger.intake import search_index
from ledger.sending import sweep
from ledger.workers import heartbeats, shutdown
from reconciliation import sweep as case_sweep
from reconciliation.alerts import raising

logger = logging.getLogger(__name__)

# While no worker is there, more would only pile up in the broker.
UNHEARD_SECONDS = 60


class Job(NamedTuple):
    task: str
    # Seconds between runs while it has work, and whether it has any or not.
    busy: int
    idle: int
    has_work: Callable[[], bool] = lambda: False


JOBS = {
    "ledger": Job("ledger.sweep", 1, 10, sweep.is_needed),
    "cases": Job("reconciliation.sweep", 2, 30, case_sweep.is_needed),
    "alerts": Job("reconciliation.alerts", 5, 30, raising.has_recent_activity),
    "seals": Job("console.seal", 5, 60, sealing.is_needed),
    "search": Job("ledger.index_search", 10, 60, search_index.is_behind),
    "encryption": Job("ledger.reencrypt", 5, 3600, reencryption.is_behind),
    "tallies": Job("reconciliation.tallies", 15, 15),
    "retention": Job("console.retention", 30, 30),
    "comparisons": Job("reconciliation.compare", 60, 60),
    "tidy": Job("console.tidy", 3600, 3600),
}


def run() -> None:
    """Until `shutdown.stopping` is set."""
    asked_at = dict.fromkeys(JOBS, -math.inf) | {"tidy": time.monotonic()}
    while True:
        started = time.monotonic()
        try:
            for name in to_ask({name: started - at for name, at in asked_at.items()}):
                app.send_task(JOBS[name].task, expires=JOBS[name].busy + 10)
                asked_at[name] = started
        except Exception as error:
            logger.warning("The schedule is held up: %s", type(error).__name__)
        if shutdown.stopping.wait(max(0, started + 1 - time.monotonic())):
            return


def to_ask(seconds_since: dict[str, float]) -> list[str]:
    names = due(seconds_since)
    if names and not heartbeats.is_anyone_working():
        return [name for name in names if seconds_since[name] >= UNHEARD_SECONDS]
    return names


def due(seconds_since: dict[str, float]) -> list[str]:
    try:
        return [name for name, job in JOBS.items() if _is_due(job, seconds_since[name] + 0.5)]
    finally:
        db.release()


def _is_due(job: Job, seconds_since: float) -> bool:
    return seconds_since >= job.idle or (seconds_since >= job.busy and job.has_work())
