"""One time limit for a whole call. Sockets' own timeouts restart with every byte."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# Where there is no CLOCK_BOOTTIME, as on macOS, CLOCK_MONOTONIC is the one that counts sleep.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    """Seconds on a clock that, like a lease and unlike `time.monotonic`, runs on during sleep."""
    return time.clock_gettime(_CLOCK)


@dataclass(frozen=True)
class Deadline:
    # On the clock of `now`.
    at: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(now() + seconds)

    @property
    def has_passed(self) -> bool:
        return now() >= self.at

    def check(self) -> float:
        """The seconds left. Raises if there are none."""
        left = self.at - now()
        if left <= 0:
            raise TimeoutError
        return left

    @contextmanager
    def enforced_on(self, connected: socket.socket) -> Iterator[None]:
        """Cut the connection at the deadline, which wakes whatever is blocked on it."""
        # A descriptor of our own stays valid when the original is closed or wrapped in TLS.
        with socket.socket(fileno=os.dup(connected.fileno())) as own:
            timer = threading.Timer(self.at - now(), _cut, [own])
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
