"""Renewing a lease while its function runs."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from onceward_client.claims import Attempt

logger = logging.getLogger(__name__)

SHORTEST_PAUSE_SECONDS = 0.2


@contextmanager
def renewed(connection: dict[str, Any], attempt: Attempt) -> Iterator[None]:
    """From a thread even for a coroutine, which may block its event loop."""
    done = threading.Event()
    threading.Thread(
        target=_renew, args=(connection, attempt, done), name="onceward-lease", daemon=True
    ).start()
    try:
        yield
    finally:
        done.set()


def _renew(connection: dict[str, Any], attempt: Attempt, done: threading.Event) -> None:
    ends = attempt.lease_ends

    def pause() -> float:
        # Tries come closer together as the end nears. Past it, only the server knows.
        left = ends - time.monotonic()
        return max(left / 3, SHORTEST_PAUSE_SECONDS) if left > 0 else 2

    # Most functions end before this, and never pay for a connection.
    if done.wait(pause()):
        return
    with httpx.Client(**connection) as http:
        while True:
            asked_at = time.monotonic()
            with suppress(httpx.RequestError, ValueError, KeyError):
                response = http.post(
                    f"/intents/{attempt.intent_id}/heartbeat",
                    json={"claim": attempt.claim},
                    timeout=max(pause(), 1),
                )
                if response.status_code in (401, 403, 404, 409):
                    logger.info("The lease on intent %s has ended.", attempt.intent_id)
                    return
                ends = asked_at + response.json()["lease_seconds"]
            if done.wait(pause()):
                return
