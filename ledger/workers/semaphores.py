"""Weighted semaphores, which grant a process's threads their amounts in the order asked."""

import ctypes
import gc
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import connection

MIB = 1024 * 1024
# A body up to this size is not counted, so ordinary work never waits behind large mail.
SMALL_PAYLOAD_BYTES = 256 * 1024
FREE_MEMORY_AFTER_BYTES = 16 * MIB


class FairSemaphore:
    def __init__(self, total: int, *, most_waiting: int | None = None) -> None:
        self.total, self.held = total, 0
        self._most_waiting = most_waiting
        self._lock = threading.Lock()
        self._waiters: deque[tuple[int, threading.Event]] = deque()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def acquire(self, amount: int, *, seconds: float | None) -> bool:
        """Waits this long at most. More than the total is granted when nothing else is held."""
        with self._lock:
            if not self._waiters and self._fits(amount):
                self.held += amount
                return True
            if seconds == 0 or self.waiting == self._most_waiting:
                return False
            granted = threading.Event()
            self._waiters.append((amount, granted))
        granted.wait(seconds)
        with self._lock:
            if not granted.is_set():
                self._waiters.remove((amount, granted))
                self._grant()
            return granted.is_set()

    def release(self, amount: int) -> None:
        with self._lock:
            self.held -= amount
            self._grant()

    @contextmanager
    def slot(self) -> Iterator[None]:
        self.acquire(1, seconds=None)
        try:
            yield
        finally:
            self.release(1)

    def _fits(self, amount: int) -> bool:
        return not self.held or self.held + amount <= self.total

    def _grant(self) -> None:
        while self._waiters and self._fits(self._waiters[0][0]):
            amount, granted = self._waiters.popleft()
            self.held += amount
            granted.set()


class MemorySemaphore(FairSemaphore):
    """Payloads in memory. Each costs several times its size while it is parsed or rendered."""

    _used = 0

    def release_used(self, amount: int) -> None:
        """Release bytes that were used, and now and then return freed memory to the system."""
        with self._lock:
            self._used += amount
            if is_due := self._used >= FREE_MEMORY_AFTER_BYTES:
                self._used = 0
        try:
            if is_due:
                _free_memory()
        finally:
            self.release(amount)


def _free_memory() -> None:
    gc.collect()
    # Both ends of a connection keep buffers as large as the largest statement that it carried.
    if pool := connection.pool:  # type: ignore[attr-defined]
        pool.drain()
    # Only glibc has this, and only glibc needs it.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
