"""Telling others of an answer, once the caller who waited for it has been told.

A bell may be lost: other callers poll, and the sweep wakes workers.
"""

import logging
import queue
import threading
import time
from uuid import UUID

from ledger import db
from ledger.intake import waiting
from ledger.models import Channel
from ledger.workers import pg_notify

logger = logging.getLogger(__name__)

# Long enough for the reply to leave. Answers that come meanwhile share one notification.
GAP_SECONDS = 0.005

_answered: queue.SimpleQueue[tuple[UUID, Channel]] = queue.SimpleQueue()
_is_ringing = threading.Lock()


def ring_soon(intent_id: UUID, channel: Channel) -> None:
    """For other callers who wait for the row, and for a queue that waits for the call's place."""
    _answered.put((intent_id, channel))
    if _is_ringing.acquire(blocking=False):
        threading.Thread(target=_ring, name="bells", daemon=True).start()


def _ring() -> None:
    while answered := [_answered.get()]:
        time.sleep(GAP_SECONDS)
        answered += [_answered.get() for _ in range(_answered.qsize())]
        try:
            waiting.ring([intent_id for intent_id, _ in answered])
            for channel_id in {each.id for _, each in answered if not each.is_callers}:
                db.run("wake_if_queued", channel_id=channel_id, topic=pg_notify.WORK)
        except Exception as error:
            logger.warning("Nobody was told of an answer: %s", type(error).__name__)
        finally:
            db.release()
