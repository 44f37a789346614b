"""A worker's ear for `wakeups.hurry`, which does not go through the broker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ledger import dispatch, notifications, wakeups


@contextmanager
def running() -> Iterator[None]:
    """Drain channels whose callers are waiting. It ends when their open calls have."""
    loops: list[threading.Thread] = []
    starting = threading.Lock()

    def listen() -> None:
        for payload in notifications.receive(wakeups.TOPIC, quiet_seconds=30):
            with starting:
                if dispatch.stopping.is_set():
                    return
                if payload and payload.isdecimal() and not dispatch.nudge(int(payload)):
                    loops[:] = filter(threading.Thread.is_alive, loops)
                    loops.append(threading.Thread(target=dispatch.drain, args=[int(payload)]))
                    loops[-1].start()

    threading.Thread(target=listen, name="listener", daemon=True).start()
    try:
        yield
    finally:
        with starting:
            dispatch.stopping.set()
        for loop in loops:
            loop.join()
