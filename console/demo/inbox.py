"""What the demo's provider has really received, and how it has been told to misbehave."""

import enum
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime


class Fault(enum.Enum):
    LOSE_ACKNOWLEDGEMENT = enum.auto()
    LOSE_REQUEST = enum.auto()
    REFUSE_UNHEARD = enum.auto()
    HANG = enum.auto()


@dataclass(frozen=True)
class Received:
    number: int
    at: datetime
    via: str
    intent_id: str
    to: str
    summary: str
    acknowledged: bool

    @property
    def id(self) -> str:
        return f"msg_{self.number:05}"


@dataclass
class Inbox:
    received: list[Received] = field(default_factory=list)
    refused: list[tuple[datetime, str]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    closing: threading.Event = field(default_factory=threading.Event)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def next_fault(self) -> Fault | None:
        with self.lock:
            return self.faults.pop(0) if self.faults else None

    def take(
        self, via: str, intent_id: str, to: str, summary: str, fault: Fault | None
    ) -> Received:
        with self.lock:
            number, now = len(self.received) + 1, datetime.now(UTC)
            self.received.append(Received(number, now, via, intent_id, to, summary, fault is None))
            return self.received[-1]

    def export(self) -> str:
        """Its activity log, as a provider's console would offer it."""
        with self.lock:
            rows = [(r.at, r.id, r.intent_id, "Accepted") for r in self.received]
            rows += [(at, "", intent_id, "Rejected") for at, intent_id in self.refused]
        lines = [
            f"{at:%Y-%m-%d %H:%M:%S},{id_},{key},{status}" for at, id_, key, status in sorted(rows)
        ]
        return "\r\n".join(["Created (UTC),Message ID,Idempotency key,Status", *lines, ""])
