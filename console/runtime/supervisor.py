"""Running the parts of `serve` as child processes, and starting again any that dies."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

import urllib3
from django.conf import settings

from console.runtime import home, parent_watch, postgres
from console.runtime.errors import StartupError

logger = logging.getLogger(__name__)

_PORT_WAIT_SECONDS = 8
_WEB_START_SECONDS = 90
_LONGEST_WAIT_SECONDS = 30
_STEADY_SECONDS = 60


class Backoff:
    """When to start a part again: at once the first time, then later while it keeps dying."""

    def __init__(self, now: float) -> None:
        self._started_at, self._next_wait = now, 0
        self.due_at: float | None = None

    def died(self, now: float) -> int:
        """Returns the seconds to wait."""
        wait = 0 if now - self._started_at >= _STEADY_SECONDS else self._next_wait
        self._next_wait = min(wait * 2 or 1, _LONGEST_WAIT_SECONDS)
        self.due_at = now + wait
        return wait

    def is_due(self, now: float) -> bool:
        """True once for each death."""
        if self.due_at is None or now < self.due_at:
            return False
        self._started_at, self.due_at = now, None
        return True


class Supervisor:
    def __init__(
        self, host: str, port: int, smtp_port: int | None = None, *, worker_first: bool = False
    ) -> None:
        """With `worker_first`, the other parts do not load until `begin_work`."""
        self._smtp_port, self._worker_first = smtp_port, worker_first
        self._host, self._port, self._has_begun = host, port, False
        self.stopping = threading.Event()
        self._children: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                signal.signal(number, lambda *_: self.stopping.set())
        self._start("worker")
        if not self._worker_first:
            self._start_the_rest()
        return self

    def _start_the_rest(self) -> None:
        self._start("schedule")
        if self._smtp_port:
            self._smtp = self._start("smtp", "--host", self._host, "--port", str(self._smtp_port))
        address = ("--host", self._host, "--port", str(self._port))
        self._web = self._start("web", *address, "--wait-for-worker")

    def __exit__(self, *_: object) -> None:
        for child in self._children.values():
            child.terminate()
        # Those that send are never hurried: each of their open calls has a deadline already.
        for command, child in sorted(self._children.items(), reverse=True):
            try:
                child.wait(None if command[0] in ("worker", "web") else 10)
            except subprocess.TimeoutExpired:
                child.kill()

    def _start(self, *command: str) -> subprocess.Popen[bytes]:
        """Until it is told to begin, it only loads its code."""
        self._children[command] = subprocess.Popen(
            # -P: a folder named `console` or `ledger` in the current directory is not ours.
            [sys.executable, "-P", "-m", "console", *command],
            stdin=subprocess.DEVNULL if self._has_begun else subprocess.PIPE,
            env={**os.environ, parent_watch.VARIABLE: str(os.getpid())},
        )
        return self._children[command]

    def begin_work(self) -> None:
        """Call once the database is up to date."""
        if self._worker_first:
            self._start_the_rest()
        for child in self._children.values():
            if child.stdin and child is not self._web:
                child.stdin.close()

    def begin_web(self) -> str:
        """Returns its address once it answers."""
        self._has_begun, web, host, port = True, self._web, self._host, self._port
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        if self._smtp_port:
            self._await_smtp(reachable, self._smtp_port)
        assert web.stdin is not None
        web.stdin.close()
        address = f"http://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
        give_up_at = time.monotonic() + _WEB_START_SECONDS
        while not self.stopping.wait(0.05):
            with suppress(urllib3.exceptions.HTTPError):
                if urllib3.request("GET", f"{address}/healthz", retries=False).status == 200:
                    break
            if not self.stopping.is_set() and (
                web.poll() is not None or time.monotonic() > give_up_at
            ):
                raise StartupError("the web server did not start")
        return address

    def _await_smtp(self, host: str, port: int) -> None:
        """Before the web server, so that whoever waits for that finds both."""
        give_up_at = time.monotonic() + _WEB_START_SECONDS
        while not self.stopping.wait(0.05):
            with suppress(OSError), socket.create_connection((host, port), timeout=1):
                return
            if not self.stopping.is_set() and (
                self._smtp.poll() is not None or time.monotonic() > give_up_at
            ):
                raise StartupError("the SMTP server did not start")

    def watch(self) -> None:
        database = postgres.Server(home.path()) if settings.EMBEDDED_DATABASE else None
        backoffs = {command: Backoff(time.monotonic()) for command in self._children}
        while not self.stopping.wait(1):
            if database:
                database.keep_running()
            for command, child in self._children.items():
                if child.poll() is None or self.stopping.is_set():
                    continue
                backoff, now = backoffs[command], time.monotonic()
                if backoff.due_at is None:
                    when = f" in {wait} s" if (wait := backoff.died(now)) else ""
                    words = "%s ended with %s. Starting it again%s."
                    logger.error(words, command[0], child.poll(), when)
                if backoff.is_due(now):
                    self._start(*command)


def require_free_port(host: str, port: int, option: str = "--port") -> str:
    """The address to bind. The web server would share a busy port without a word."""
    if not 0 < port < 65536:
        raise StartupError(f"{option} must be from 1 to 65535")
    give_up_at = time.monotonic() + _PORT_WAIT_SECONDS
    while True:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, *_, address = min(found, key=lambda entry: entry[0])
            socket.create_server((str(address[0]), port), family=family).close()
            return str(address[0])
        except OSError as error:
            # A killed server's web process needs a moment to notice and let go.
            if isinstance(error, socket.gaierror) or time.monotonic() > give_up_at:
                why = str(error.strerror).partition(" (")[0]
                raise StartupError(f"cannot listen on {host}:{port}: {why}") from None
            time.sleep(0.2)
