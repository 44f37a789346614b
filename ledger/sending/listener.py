"""How a worker learns that a channel has work: it listens for NOTIFY, and polls."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ledger import db
from ledger.sending import dispatch
from ledger.workers import pg_notify, shutdown

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0


@contextmanager
def running() -> Iterator[None]:
    """Listen and poll in the background. On exit, wait for the calls that are open."""
    # Separate threads, so that a listener whose connection hangs stops no poll.
    for loop in (_listen, _keep_polling):
        threading.Thread(target=loop, name="listener", daemon=True).start()
    try:
        yield
    finally:
        shutdown.stopping.set()
        dispatch.join()


def _listen() -> None:
    for payload in pg_notify.receive(pg_notify.WORK, quiet_seconds=30):
        if shutdown.stopping.is_set():
            return
        if payload and payload.isdecimal():
            dispatch.start(int(payload))


def _keep_polling() -> None:
    while not shutdown.stopping.is_set():
        try:
            for channel in db.run("poll_channels"):
                if channel["has_work"]:
                    dispatch.start(channel["channel_id"])
        except Exception as error:
            logger.warning("Cannot poll for work: %s", type(error).__name__)
        finally:
            db.release()
        shutdown.stopping.wait(POLL_SECONDS)
