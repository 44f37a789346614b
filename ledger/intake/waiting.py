"""Letting a caller wait for an outcome while holding no database connection."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from uuid import UUID

from ledger import db
from ledger.intake import receipts
from ledger.intake.receipts import Receipt
from ledger.models import Channel
from ledger.workers import pg_notify

# Each waiter holds a web thread. The web server has more threads than this, so the console keeps
# some, and one hanging channel can take only its share of the rest.
MAX_WAITERS = 128
MAX_WAITERS_PER_CHANNEL = 48
GRACE_SECONDS = 2
POLL_SECONDS = 0.5
TOPIC = pg_notify.OUTCOMES
IDS_IN_A_NOTIFICATION = 200


def outcome(intent_id: UUID, channel: Channel) -> Receipt:
    """Wait for an attempt to end. With no time left or no free slot, the receipt as it stands."""
    deadline = time.monotonic() + channel.timeout.total_seconds() + GRACE_SECONDS
    with slot(intent_id, channel) as changed:
        progress = receipts.fetch(intent_id)
        while changed and progress.outcome_is_near and (left := deadline - time.monotonic()) > 0:
            db.release()
            changed.wait(min(left, POLL_SECONDS))
            changed.clear()
            # The row is committed, so without the database the last receipt is still true.
            with suppress(*db.UNAVAILABLE):
                progress = receipts.fetch(intent_id)
    return progress.receipt


def slot(
    intent_id: UUID | None, channel: Channel
) -> AbstractContextManager[threading.Event | None]:
    """One of the threads that may wait, with an event that is set when the row changes.

    None if every slot is taken.
    """
    return _waiters.slot(str(intent_id or ""), channel.id)


def notify(intent_ids: Sequence[UUID]) -> None:
    """Tell waiters in every process to look again. They also poll, so this may be lost."""
    for start in range(0, len(intent_ids), IDS_IN_A_NOTIFICATION):
        pg_notify.send(TOPIC, " ".join(map(str, intent_ids[start:][:IDS_IN_A_NOTIFICATION])))


class _Waiters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: defaultdict[str, set[threading.Event]] = defaultdict(set)
        self._waiting: Counter[int] = Counter()
        self._listening = False

    @contextmanager
    def slot(self, intent_id: str, channel_id: int) -> Iterator[threading.Event | None]:
        changed = threading.Event()
        with self._lock:
            has_room = (
                self._waiting.total() < MAX_WAITERS
                and self._waiting[channel_id] < MAX_WAITERS_PER_CHANNEL
            )
            if has_room:
                self._waiting[channel_id] += 1
                self._events[intent_id].add(changed)
                if intent_id and not self._listening:
                    self._listening = True
                    threading.Thread(target=self._listen, name="outcomes", daemon=True).start()
        if not has_room:
            yield None
            return
        try:
            yield changed
        finally:
            with self._lock:
                self._waiting[channel_id] -= 1
                self._events[intent_id].discard(changed)
                if not self._events[intent_id]:
                    del self._events[intent_id]

    def _listen(self) -> None:
        """Runs while anyone has waited lately, so that an idle server holds no extra connection."""
        for payload in pg_notify.receive(TOPIC, quiet_seconds=60):
            with self._lock:
                if payload is None and not self._events:
                    self._listening = False
                    return
                for intent_id in self._events if payload is None else payload.split():
                    for changed in self._events.get(intent_id, ()):
                        changed.set()


_waiters = _Waiters()
