"""Telling workers that there is work. They also poll, so a lost notification only delays it."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from celery import current_app
from django.db import connection, transaction

from ledger import db
from ledger.workers import pg_notify

logger = logging.getLogger(__name__)

T = TypeVar("T")


def notify_after_commit(channel_id: int) -> None:
    _channels.after_commit(channel_id)


def notify_now(channel_id: int) -> None:
    """For a committed row whose caller is waiting."""
    with suppress(*db.UNAVAILABLE):
        pg_notify.send(pg_notify.WORK, str(channel_id))


def notify_if_queued(channel_id: int) -> None:
    db.run("wake_if_queued", channel_id=channel_id, topic=pg_notify.WORK)


def job_after_commit(task: str, argument: int) -> None:
    """Publish a Celery task from a background thread, so that a dead broker blocks no request."""
    _jobs.after_commit((task, argument))


class Batcher(Generic[T]):
    """Hands what was added to `send`, in a thread of its own. Nothing is tried twice.

    It waits `delay` seconds before each batch, and `gap` after it.
    """

    def __init__(self, send: Callable[[set[T]], None], *, delay: float = 0, gap: float = 0) -> None:
        self._send, self._delay, self._gap = send, delay, gap
        self._pending: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._has_thread = threading.Lock()

    def after_commit(self, item: T) -> None:
        # Outside a transaction, Django would fetch a connection only to find that out.
        if connection.in_atomic_block:
            transaction.on_commit(lambda: self.add(item))
        else:
            self.add(item)

    def add(self, item: T) -> None:
        self._pending.put(item)
        if self._has_thread.acquire(blocking=False):
            threading.Thread(target=self._run, name="notify", daemon=True).start()

    def _run(self) -> None:
        while items := {self._pending.get()}:
            time.sleep(self._delay)
            items.update(self._pending.get() for _ in range(self._pending.qsize()))
            try:
                self._send(items)
            except Exception as error:
                logger.warning("A notification was not sent: %s", type(error).__name__)
            finally:
                db.release()
            time.sleep(self._gap)


def _notify_workers(channel_ids: set[int]) -> None:
    for channel_id in channel_ids:
        notify_if_queued(channel_id)


def _publish(jobs: set[tuple[str, int]]) -> None:
    for task, argument in jobs:
        current_app.send_task(task, [argument], expires=60)


# NOTIFY holds a global lock through its commit, so it is kept out of submissions' transactions.
_channels = Batcher(_notify_workers, gap=0.1)
_jobs = Batcher(_publish)
