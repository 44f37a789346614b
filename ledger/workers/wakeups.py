"""Telling workers that a channel has work. A lost message only delays it until the next sweep."""

import logging
import threading
import time
from contextlib import suppress

from celery import current_app
from django.db import connection, transaction

from ledger import db
from ledger.workers import heartbeats, pg_notify

logger = logging.getLogger(__name__)

# The first wake-up goes at once. Those that follow within this gap share one message.
GAP_SECONDS = 0.1
# How long it is believed that a worker is there, and how often an absent one is looked for.
TRUST_SECONDS, LOOK_SECONDS = 1.0, 0.25
TOPIC = pg_notify.WORK


def after_commit(channel_id: int) -> None:
    _drains.after_commit(channel_id)


def hurry(channel_id: int) -> None:
    """For a committed row whose caller is waiting. It goes to the workers past the broker."""
    with suppress(*db.AWAY):
        pg_notify.send(TOPIC, str(channel_id))


class Publisher:
    """Asks for a task by an id, from a thread of its own, so that a dead broker holds up nobody."""

    def __init__(self, task: str, *, ids_in_a_message: int = 1) -> None:
        self.task, self._ids_in_a_message = task, ids_in_a_message
        self._trusted_until = 0.0
        self._changed = threading.Condition()
        self._pending: set[int] = set()
        self._thread: threading.Thread | None = None

    def after_commit(self, wanted: int) -> None:
        # Outside a transaction, Django would fetch a connection only to find that out.
        if connection.in_atomic_block:
            transaction.on_commit(lambda: self.add(wanted))
        else:
            self.add(wanted)

    def add(self, wanted: int) -> None:
        with self._changed:
            self._pending.add(wanted)
            self._changed.notify()
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="wakeups", daemon=True)
                self._thread.start()

    def publish(self) -> bool:
        """While no worker is there, each id waits here once instead of piling up in the broker."""
        if time.monotonic() >= self._trusted_until:
            if not heartbeats.is_anyone_working():
                return False
            self._trusted_until = time.monotonic() + TRUST_SECONDS
        with self._changed:
            pending, self._pending = list(self._pending), set()
        for start in range(0, len(pending), self._ids_in_a_message):
            ids = pending[start : start + self._ids_in_a_message]
            current_app.send_task(self.task, ids, expires=60)
        return True

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
            try:
                time.sleep(GAP_SECONDS if self.publish() else LOOK_SECONDS)
            except Exception as error:
                logger.warning("The broker took no wake-up: %s", type(error).__name__)
                time.sleep(1)


_drains = Publisher("ledger.drain", ids_in_a_message=50)
