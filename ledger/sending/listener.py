"""A worker's ear for `wakeups.hurry`, which does not go through the broker."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ledger.sending import dispatch
from ledger.workers import pg_notify, shutdown, wakeups

# Every worker hears every wake-up, and their race for one row slows its winner. So a worker that
# found nothing last time stands back for this long.
STAND_BACK_SECONDS = 0.025


@contextmanager
def running() -> Iterator[None]:
    """Drain channels whose callers are waiting. It ends when their open calls have."""
    starting, found_nothing, standing_back = threading.Lock(), set[int](), set[int]()

    def drain(channel_id: int) -> None:
        if channel_id in found_nothing:
            standing_back.add(channel_id)
            time.sleep(STAND_BACK_SECONDS)
            standing_back.discard(channel_id)
        found_nothing.discard(channel_id)
        if dispatch.drain(channel_id) == 0:
            found_nothing.add(channel_id)

    def wake(channel_id: int) -> None:
        if not (dispatch.nudge(channel_id) or channel_id in standing_back):
            dispatch.start(channel_id, drain)

    def listen() -> None:
        for payload in pg_notify.receive(wakeups.TOPIC, quiet_seconds=30):
            with starting:
                if shutdown.stopping.is_set():
                    return
                if payload and payload.isdecimal():
                    wake(int(payload))

    threading.Thread(target=listen, name="listener", daemon=True).start()
    try:
        yield
    finally:
        with starting:
            shutdown.stopping.set()
        dispatch.join()
