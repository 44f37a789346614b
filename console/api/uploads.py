"""Reading a request's body by a deadline, and only when there is memory for it."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ledger.errors import Busy, Invalid, TooSlow
from ledger.formats import documents
from ledger.workers import semaphores

PIECE_BYTES = 64 * 1024
# A sender has this long for each piece, and this much grace on the slowest rate over all.
TIMEOUT_SECONDS = 10.0
SLOWEST_BYTES_A_SECOND = 128 * 1024
# Only so many may keep a thread for longer than a moment. The rest are turned away at once.
MOMENT_SECONDS = 1.0
MOST_SLOW = 32
MOST_WAITING = 32
MOST_STRANGERS_WAITING = 8
ROOM_SECONDS = 30.0
# Once it is parsed, a value takes as much memory as this many bytes of a string do.
BYTES_A_VALUE = 48

KNOWN = semaphores.MemorySemaphore(52 * semaphores.MIB, most_waiting=MOST_WAITING)
# For those who prove themselves only by their body, so that they cannot crowd out the others.
STRANGERS = semaphores.MemorySemaphore(16 * semaphores.MIB, most_waiting=MOST_STRANGERS_WAITING)

_slow = threading.Semaphore(MOST_SLOW)


class Upload:
    def __init__(self, stream: Any, stated: int | None) -> None:
        """`stated` is None for a body in chunks."""
        self._stream, self._stated = stream, stated
        self._received, self._waited = 0, 0.0
        self._room, self._held = KNOWN, 0

    def read(self, limit: int, room: semaphores.MemorySemaphore) -> bytes:
        """Stops one byte past `limit`."""
        body = io.BytesIO()
        if self._stated and self._stated > semaphores.SMALL_PAYLOAD_BYTES:
            self._hold(room, self._stated)
        for piece in self._pieces(limit + 1):
            body.write(piece)
            if not self._held and semaphores.SMALL_PAYLOAD_BYTES < body.tell() <= limit:
                self._hold(room, limit)
        if self._received < (self._stated or 0):
            raise Invalid.about("body", "ended before its stated length")
        if self._received <= limit:
            values = min(documents.most_values(body.getvalue()), documents.MAX_VALUES)
            self._resize_reservation(room, max(self._received, values * BYTES_A_VALUE))
        return body.getvalue()

    def _resize_reservation(self, room: semaphores.MemorySemaphore, needed: int) -> None:
        if needed <= self._held:
            room.release(self._held - needed)
            self._held = needed
        elif needed > semaphores.SMALL_PAYLOAD_BYTES:
            # Two that each kept their room while they waited for more would wait for each other.
            room.release(self._held)
            self._held = 0
            self._hold(room, needed)

    def discard(self, most: int) -> None:
        with suppress(Invalid, TooSlow):
            for _ in self._pieces(most):
                pass

    def close(self) -> None:
        if self._held:
            used = min(self._held, self._received)
            self._room.release(self._held - used)
            self._room.release_used(used)
            self._held = 0

    def _hold(self, room: semaphores.MemorySemaphore, amount: int) -> None:
        if not room.acquire(amount, seconds=ROOM_SECONDS):
            # Or a client that is still writing would see a reset instead of the refusal.
            self.discard(amount)
            raise Busy("Too many large requests are open. Nothing was recorded: send it again.")
        self._room, self._held = room, amount

    def _pieces(self, most: int) -> Iterator[bytes]:
        most = most if self._stated is None else min(most, self._stated)
        while (left := most - self._received) > 0 and (piece := self._next(min(left, PIECE_BYTES))):
            self._received += len(piece)
            yield piece

    def _next(self, size: int) -> bytes:
        try:
            # Only our own server's bodies can be read by a deadline.
            can_wait = hasattr(self._stream, "start_read")
            piece: bytes = self._await(size) if can_wait else self._stream.read(size)
        except TimeoutError:
            raise TooSlow.about("body", "arrived too slowly. Nothing was recorded.") from None
        except (OSError, RuntimeError):
            raise Invalid.about("body", "ended before its stated length") from None
        return piece

    def _await(self, size: int) -> Any:
        behind = max(0, self._waited - self._received / SLOWEST_BYTES_A_SECOND)
        started, reading = time.monotonic(), self._stream.start_read(size)
        try:
            with suppress(TimeoutError):
                return reading.result(max(MOMENT_SECONDS - behind, MOMENT_SECONDS / 10))
            if not _slow.acquire(blocking=False):
                raise TimeoutError
            try:
                return reading.result(started + TIMEOUT_SECONDS - behind - time.monotonic())
            finally:
                _slow.release()
        finally:
            reading.cancel()
            self._waited += time.monotonic() - started
