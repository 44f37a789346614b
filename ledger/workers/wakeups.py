"""Telling workers that a channel has work. A lost message only delays it until the next sweep."""

import logging
import threading
import time
from contextlib import suppress

from celery import current_app
from django.db import connection, transaction

from ledger import db
from ledger.workers import pg_notify

logger = logging.getLogger(__name__)

# The first wake-up goes at once. Those that follow within this gap share one message.
GAP_SECONDS = 0.1
TOPIC = "onceward_work"


def after_commit(channel_id: int) -> None:
    _drains.after_commit(channel_id)


def hurry(channel_id: int) -> None:
    """For a committed row whose caller is waiting. It goes to the workers past the broker."""
    with suppress(*db.AWAY):
        pg_notify.send(TOPIC, str(channel_id))


class Publisher:
    """Asks for a task by an id, from a thread of its own, so that a dead broker holds up nobody."""

    def __init__(self, task: str) -> None:
        self.task = task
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

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending)
                pending, self._pending = self._pending, set()
            try:
                for wanted in pending:
                    current_app.send_task(self.task, [wanted], expires=60)
            except Exception as error:
                logger.warning("The broker took no wake-up: %s", type(error).__name__)
                time.sleep(1)
            time.sleep(GAP_SECONDS)


_drains = Publisher("ledger.drain")
