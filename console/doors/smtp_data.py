"""Reading a mail's DATA, and a large one only when there is memory for it."""

import asyncio
from contextlib import suppress

from ledger.workers import semaphores

PIECE_BYTES = 64 * 1024
# A mail's size is known only at its end, so a large one first takes room for the largest.
ROOM = semaphores.MemorySemaphore(108 * semaphores.MIB)
ROOM_SECONDS = 60.0
# Whoever holds room has this long for each piece, and this much grace on the slowest rate over all.
TIMEOUT_SECONDS = 10.0
SLOWEST_BYTES_A_SECOND = 64 * 1024

_END = b"\r\n.\r\n"


class TooLarge(Exception):
    pass


class NoMemory(Exception):
    pass


class IncomingMail:
    """One mail, from DATA until it is recorded."""

    def __init__(self, reader: asyncio.StreamReader, limit: int, line: asyncio.Lock) -> None:
        """`line` is shared by a door's connections, so that room goes in the order asked."""
        self._reader, self._limit, self._line = reader, limit, line
        self._data, self._held = bytearray(), 0
        self._tail, self._held_since = b"\r\n", 0.0

    @property
    def is_large(self) -> bool:
        return self._held > 0

    async def read(self) -> None:
        """Raises TimeoutError if the sender stalls. Any other refusal comes at the mail's end."""
        try:
            await self._keep()
        except BaseException as error:
            self._data.clear()
            ROOM.release(self._held)
            self._held = 0
            # The client listens only once it has written everything.
            while isinstance(error, TooLarge | NoMemory) and self._tail != _END:
                await self._next()
            raise

    def take(self) -> bytes:
        """The mail as it was written, without the dots that SMTP adds."""
        data, self._data = self._data, bytearray()
        return bytes(data.removeprefix(b".").replace(b"\r\n.", b"\r\n"))

    def close(self) -> None:
        """It may block, so it is not for the event loop."""
        if self._held:
            ROOM.release_used(self._held)
            self._held = 0

    async def _keep(self) -> None:
        while self._tail != _END:
            piece = await self._next()
            self._data += piece.removesuffix(b".\r\n") if self._tail == _END else piece
            if len(self._data) > self._limit:
                raise TooLarge
            if not self._held and len(self._data) > semaphores.SMALL_PAYLOAD_BYTES:
                await self._hold(len(self._data) if self._tail == _END else self._limit)
        if self._held:
            ROOM.release(self._held - len(self._data))
            self._held = len(self._data)

    async def _hold(self, amount: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(ROOM_SECONDS), self._line:
                # Waiting inside `acquire` would stop the event loop.
                while not ROOM.acquire(amount, seconds=0):
                    await asyncio.sleep(0.02)
                self._held, self._held_since = amount, asyncio.get_running_loop().time()
        if not self._held:
            raise NoMemory

    async def _next(self) -> bytes:
        async with asyncio.timeout_at(self._deadline()):
            try:
                piece = await self._reader.readuntil(b".\r\n")
            except asyncio.LimitOverrunError as full:
                piece = await self._reader.readexactly(full.consumed)
        self._tail = (self._tail + piece[-len(_END) :])[-len(_END) :]
        return piece

    def _deadline(self) -> float | None:
        if not self._held:
            return None
        earned = self._held_since + len(self._data) / SLOWEST_BYTES_A_SECOND
        return min(asyncio.get_running_loop().time(), earned) + TIMEOUT_SECONDS
