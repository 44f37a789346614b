"""Asking workers for their periodic jobs: often when there is work, and seldom when there is none.

A message costs ten times as much as a look, so an idle system mostly just looks.
"""

import logging
import math
import time
from typing import NamedTuple

from console.celery import app
from ledger import db, dispatch, sweep

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    task: str
    # Seconds between runs while its column of `_SIGNS` shows work, and whatever that shows.
    busy: int
    idle: int


JOBS = {
    "ledger": Job("ledger.sweep", 1, 10),
    "cases": Job("reconciliation.sweep", 2, 30),
    "alerts": Job("reconciliation.alerts", 5, 30),
    "seals": Job("console.seal", 5, 60),
    "retention": Job("reconciliation.retention", 30, 30),
    "tidy": Job("console.tidy", 3600, 3600),
}
_SIGNS = """
    SELECT (SELECT min(due_at) FROM reconciliation_case
            WHERE closed_at IS NULL AND escalated_at IS NULL) <= now()
           OR (SELECT min(due_at) FROM reconciliation_lookup) <= now()
           OR EXISTS (SELECT FROM reconciliation_untold)
           OR EXISTS (SELECT FROM reconciliation_plan WHERE status = 'running') AS cases,
           (SELECT min(id) FROM console_unsealed) IS NOT NULL AS seals,
           greatest((SELECT max(at) FROM ledger_history), (SELECT max(at) FROM ledger_suppression))
               > now() - interval '15 seconds' AS alerts
"""


def run() -> None:
    """Until `dispatch.stopping` is set."""
    asked_at = dict.fromkeys(JOBS, -math.inf) | {"tidy": time.monotonic()}
    while True:
        started = time.monotonic()
        try:
            for name in due({name: started - at for name, at in asked_at.items()}):
                app.send_task(JOBS[name].task, expires=JOBS[name].busy + 10)
                asked_at[name] = started
        except Exception as error:
            logger.warning("The schedule is held up: %s", type(error).__name__)
        if dispatch.stopping.wait(max(0, started + 1 - time.monotonic())):
            return


def due(seconds_since: dict[str, float]) -> list[str]:
    try:
        signs = db.query(_SIGNS)[0] | {"ledger": sweep.is_needed()}
    finally:
        db.release()
    return [
        name
        for name, job in JOBS.items()
        if seconds_since[name] >= (job.busy if signs.get(name) else job.idle) - 0.5
    ]
