"""When a connection may carry a second request.

One that the server is just closing looks like a lost reply, and that makes an unknown. So only a
busy server's connections are kept, only for a second, and only after a trial: one connection has
stayed open and served again. The first surprise ends that for a while.
"""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

from ledger.providers.kit.transport.proxies import Proxy

BUSY_CALLS_A_SECOND = 50
IDLE_SECONDS = 1.0
TRIAL_SECONDS = 0.1
DISTRUST_SECONDS = 3600.0

_is_allowed = ContextVar("reuse", default=True)


@contextmanager
def allowed(is_allowed: bool) -> Iterator[None]:
    """Where it is not, each request has a new connection, and takes no part in a trial."""
    token = _is_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


class Spares:
    """The idle connections to one server."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._calls: deque[float] = deque(maxlen=BUSY_CALLS_A_SECOND)
        self.is_proven = self._is_on_trial = self._is_tidying = False
        self._distrusted_until = 0.0

    def take(self) -> tuple[socket.socket | None, bool]:
        """A live connection if there is one, and whether this call should offer to keep its own."""
        if not _is_allowed.get():
            return None, False
        with self._lock:
            now = time.monotonic()
            self._calls.append(now)
            is_busy = len(self._calls) == BUSY_CALLS_A_SECOND and now - self._calls[0] < 1
            if not is_busy or now < self._distrusted_until:
                return None, False
            if not self._idle:
                return None, True
            idle_for = now - self._idle[-1][1]
            if idle_for > IDLE_SECONDS:
                return None, True
            if not self.is_proven:
                if self._is_on_trial or idle_for < TRIAL_SECONDS:
                    return None, False
                self._is_on_trial = True
            connection, _ = self._idle.pop()
        # An idle connection has something to read only if the server has hung up.
        watch = select.poll()
        watch.register(connection, select.POLLIN)
        if watch.poll(0):
            connection.close()
            self.distrust()
            return None, False
        return connection, True

    def served(self, *, well: bool) -> None:
        """A reused connection has carried a reply. One that is not a success decides nothing."""
        with self._lock:
            self.is_proven, self._is_on_trial = self.is_proven or well, False

    def keep(self, connection: socket.socket) -> None:
        with self._lock:
            self._idle.append((connection, time.monotonic()))
            if not self._is_tidying:
                self._is_tidying = True
                threading.Thread(target=self._tidy, name="spares", daemon=True).start()

    def distrust(self) -> None:
        with self._lock:
            self.is_proven = self._is_on_trial = False
            self._distrusted_until = time.monotonic() + DISTRUST_SECONDS

    def _tidy(self) -> None:
        while True:
            time.sleep(IDLE_SECONDS)
            with self._lock:
                while self._idle and time.monotonic() - self._idle[0][1] > IDLE_SECONDS:
                    self._idle.popleft()[0].close()
                if not self._idle:
                    self._is_tidying = False
                    return


@lru_cache(maxsize=1024)
def spares(
    is_tls: bool, host: str, port: int, ca_file: str | None, proxy: Proxy | None = None
) -> Spares:
    return Spares()
