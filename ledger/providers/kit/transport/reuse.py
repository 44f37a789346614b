"""Keeping connections for a second request, on channels that ask for it.

One that the server is just closing looks like a lost reply, and that makes an unknown. So they are
kept only for a second, and a server that drops one gets new connections for a while.
"""

import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

IDLE_SECONDS = 1.0
SUSPEND_SECONDS = 3600.0

_is_allowed = ContextVar("reuse", default=False)


@contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    token = _is_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


class Pool:
    """The idle connections to one server."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._suspended_until = 0.0

    @property
    def is_on(self) -> bool:
        return _is_allowed.get() and time.monotonic() >= self._suspended_until

    def take(self) -> socket.socket | None:
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0][1] > IDLE_SECONDS:
                self._idle.popleft()[0].close()
            if not (self._idle and self.is_on):
                return None
            connection, _ = self._idle.pop()
        # An idle connection has something to read only if the server has hung up.
        try:
            connection.setblocking(False)
            connection.recv(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return connection
        except OSError:
            pass
        connection.close()
        self.suspend()
        return None

    def keep(self, connection: socket.socket) -> None:
        with self._lock:
            self._idle.append((connection, time.monotonic()))

    def suspend(self) -> None:
        self._suspended_until = time.monotonic() + SUSPEND_SECONDS


@lru_cache(maxsize=1024)
def pool(*route: object) -> Pool:
    return Pool()
