"""The WSGI application behind granian's own interface.

Under granian's WSGI, nothing can end the read of a body that has stalled. Here the event loop
does the reading, so a thread can stop waiting for it.
"""

import asyncio
import io
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from console.api import uploads
from console.doors import through
from console.web import wsgi
from ledger.intake import waiting

# Threads that waiting callers, slow senders and uploads in line can never take.
SPARE_THREADS = 32
_HELD_BY_UPLOADS = uploads.MOST_SLOW + uploads.MOST_WAITING + uploads.MOST_STRANGERS_WAITING

_threads = ThreadPoolExecutor(waiting.MAX_WAITERS + _HELD_BY_UPLOADS + SPARE_THREADS, "request")


async def application(scope: Any, protocol: Any) -> None:
    loop, environ = asyncio.get_running_loop(), _environ(scope)
    environ["wsgi.input"] = await _body(environ, protocol, loop)
    if not scope.path.startswith(through.PREFIX):
        return await loop.run_in_executor(_threads, _answer, environ, protocol, loop)
    hang_up = asyncio.ensure_future(protocol.client_disconnect())
    environ[through.HAS_HUNG_UP] = hang_up.done
    try:
        await loop.run_in_executor(_threads, _answer, environ, protocol, loop)
    finally:
        hang_up.cancel()


class _LazyBody:
    """A body of which nothing is read until a view asks."""

    def __init__(self, protocol: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._protocol, self._loop = protocol, loop
        self._chunks: Any = None
        self._buffer, self._has_ended = bytearray(), False
        self._empty_chunks = 0

    def start_read(self, size: int) -> Future[bytes]:
        return asyncio.run_coroutine_threadsafe(self._read(size), self._loop)

    def read(self, size: int) -> bytes:
        return self.start_read(size).result(uploads.TIMEOUT_SECONDS)

    readline = read

    async def _read(self, size: int) -> bytes:
        self._chunks = self._chunks or aiter(self._protocol)
        while len(self._buffer) < size and not self._has_ended:
            try:
                chunk = await anext(self._chunks)
            except StopAsyncIteration:
                self._has_ended = True
                break
            self._buffer += chunk
            # granian ends a body with one empty chunk, and gives another for an error or a trailer.
            # Half of a form can still be read, with another amount in it.
            self._empty_chunks += not chunk
            if self._empty_chunks > 1:
                raise ConnectionAbortedError
        piece = bytes(self._buffer[:size])
        del self._buffer[:size]
        return piece


class _Stalled(io.BytesIO):
    def read(self, size: int | None = -1) -> bytes:
        raise TimeoutError


async def _body(environ: dict[str, Any], protocol: Any, loop: asyncio.AbstractEventLoop) -> object:
    """A small one is read before its request gets a thread, so its sender can hold none."""
    length = int(environ.get("CONTENT_LENGTH", 0))
    if length > uploads.PIECE_BYTES or "HTTP_TRANSFER_ENCODING" in environ:
        return _LazyBody(protocol, loop)
    try:
        async with asyncio.timeout(uploads.TIMEOUT_SECONDS):
            return io.BytesIO(await protocol() if length else b"")
    except TimeoutError:
        return _Stalled()
    except RuntimeError:
        # The sender hung up.
        return io.BytesIO()


def _environ(scope: Any) -> dict[str, Any]:
    host, _, port = scope.server.rpartition(":")
    environ = {
        "REQUEST_METHOD": scope.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string.encode().decode("latin-1"),
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "SERVER_NAME": host,
        "SERVER_PORT": port,
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "wsgi.url_scheme": scope.scheme,
    }
    readable = scope.headers.items()
    # granian gives no value that is not ASCII. An empty key is refused, but a missing one is made.
    unreadable = set(scope.headers.keys()).difference(name for name, _ in readable)
    for name, value in (*readable, *((name, "") for name in unreadable)):
        key = name.upper().replace("-", "_")
        if key in ("CONTENT_TYPE", "CONTENT_LENGTH") and "_" not in name:
            environ[key] = value
        # With an underscore, it could pass for a header that the proxy sets.
        elif "_" not in name:
            earlier = environ.get(key := f"HTTP_{key}")
            between = "; " if name == "cookie" else ","
            environ[key] = value if earlier is None else f"{earlier}{between}{value}"
    return environ


def _answer(environ: dict[str, Any], protocol: Any, loop: asyncio.AbstractEventLoop) -> None:
    """From this thread: a whole answer need not wait for the loop, and a stream has its cursor."""
    head: list[Any] = []

    def start_response(status: str, headers: list[tuple[str, str]]) -> None:
        head[:] = int(status[:3]), headers

    parts: Iterable[bytes] = wsgi.application(environ, start_response)
    if isinstance(parts, list):
        protocol.response_bytes(*head, b"".join(parts))
        return

    async def send(part: bytes) -> None:
        await stream.send_bytes(part)

    try:
        stream = protocol.response_stream(*head)
        for part in filter(None, parts):
            try:
                asyncio.run_coroutine_threadsafe(send(part), loop).result()
            except RuntimeError:
                # The reader hung up.
                break
    finally:
        parts.close()  # type: ignore[attr-defined]
