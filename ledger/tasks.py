"""Celery's part: sweeps and long jobs. No message carries work that could be lost."""

import logging
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import shared_task, signals

from ledger import db, reencryption
from ledger.intake import search_index
from ledger.sending import channel_checks, sweep
from ledger.workers import shutdown

logger = logging.getLogger(__name__)


def periodic(job: Callable[[], None]) -> Callable[[], None]:
    """While one pass is running, this process skips the next instead of piling them up."""
    running = threading.Lock()

    @wraps(job)
    def one_at_a_time() -> None:
        if not shutdown.stopping.is_set() and running.acquire(blocking=False):
            try:
                job()
            except db.UNAVAILABLE as error:
                logger.warning("%s is waiting for the database: %s", job.__name__, type(error))
            finally:
                db.release()
                running.release()

    return one_at_a_time


@shared_task(name="ledger.test_channel")
def check_channel(test_id: int) -> None:
    try:
        channel_checks.run_requested(test_id)
    finally:
        db.release()


@shared_task(name="ledger.sweep")
@periodic
def sweep_ledger() -> None:
    sweep.sweep()


@shared_task(name="ledger.index_search")
@periodic
def index_search() -> None:
    search_index.catch_up()


@shared_task(name="ledger.reencrypt")
@periodic
def reencrypt() -> None:
    reencryption.catch_up()


@signals.worker_shutting_down.connect
def stop_claiming(**_: Any) -> None:
    shutdown.stopping.set()
