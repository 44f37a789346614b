"""Whether workers and the sweep are alive, so that a dead one cannot look like a quiet day."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from ledger import db
from ledger.models import Heartbeat

WORKER, SWEEP = "worker", "sweep"
SILENT_AFTER = timedelta(seconds=30)


@dataclass(frozen=True)
class Pulse:
    worker_at: datetime | None
    sweep_at: datetime | None
    silent: list[str]


def beat(name: str) -> None:
    db.run("beat", name=name)


def read() -> Pulse:
    seen, since = dict(Heartbeat.objects.values_list("name", "at")), db.now() - SILENT_AFTER
    silent = [name for name in (WORKER, SWEEP) if name not in seen or seen[name] < since]
    return Pulse(seen.get(WORKER), seen.get(SWEEP), silent)
