"""Renewing a lease while its function runs."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from onceward_client.claims import Attempt, heartbeat
from onceward_client.connections import Connections

logger = logging.getLogger(__name__)

SHORTEST_PAUSE_SECONDS = 0.2


@contextmanager
def renewed(settings: dict[str, Any], attempt: Attempt) -> Iterator[None]:
    """From a thread even for a coroutine, which may block its event loop."""
    done = threading.Event()
    threading.Thread(
        target=_renew, args=(settings, attempt, done), name="onceward-lease", daemon=True
    ).start()
    try:
        yield
    finally:
        # A forked child has no such thread, and may have inherited the event's lock held.
        if not attempt.is_inherited:
            done.set()


def _renew(settings: dict[str, Any], attempt: Attempt, done: threading.Event) -> None:
    ends = attempt.lease_ends

    def pause() -> float:
        # Tries come closer together as the end nears. Past it, only the server knows.
        left = ends - time.monotonic()
        return max(left / 3, SHORTEST_PAUSE_SECONDS) if left > 0 else 2

    # Most functions end before this, and never pay for a connection.
    if done.wait(pause()):
        return
    with closing(Connections(settings)) as connections:
        while True:
            asked_at, asking = time.monotonic(), heartbeat(attempt.intent_id, attempt.claim)
            response = connections.exchange(asking, timeout=max(pause(), 1))
            if isinstance(response, httpx.Response):
                if response.status_code in (401, 403, 404, 409):
                    logger.info("The lease on intent %s has ended.", attempt.intent_id)
                    return
                with suppress(ValueError, KeyError, TypeError):
                    ends = asked_at + response.json()["lease_seconds"]
            if done.wait(pause()):
                return
