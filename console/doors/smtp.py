"""The SMTP door's server. The username is a channel, and the password a token."""

import asyncio
import ipaddress
import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

from django.conf import settings

from console.doors import smtp_tls
from console.doors.smtp_replies import STOPPING
from console.doors.smtp_session import Connection, Door
from console.runtime.errors import StartupError

DEFAULT_PORT = 2525
# With the one for large mail, fewer than the database pool's connections.
THREADS = 8
# How long a mail that is being recorded may hold up a stop.
STOP_SECONDS = 8


def needs_tls(address: str, tls: ssl.SSLContext | None) -> bool:
    """Raises if it does, and there is no certificate."""
    is_needed = not ipaddress.ip_address(address).is_loopback
    if is_needed and tls is None:
        raise StartupError(
            f"SMTP on {address} needs TLS, since its password is a token. "
            f"Set {smtp_tls.CERTIFICATE} and {smtp_tls.KEY}, or listen on 127.0.0.1"
        )
    return is_needed


@contextmanager
def running(address: str, port: int, tls: ssl.SSLContext | None = None) -> Iterator[int]:
    """Serves from a thread of its own, and gives its port. Port 0 is any that is free."""
    is_tls_needed = needs_tls(address, tls)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        why = str(error.strerror).partition(" (")[0]
        raise StartupError(f"cannot listen on {address}:{port}: {why}") from None
    name = urlsplit(settings.PUBLIC_URL).hostname or socket.gethostname()
    stop = threading.Event()
    with (
        listener,
        ThreadPoolExecutor(THREADS, "smtp-ledger") as threads,
        # One at a time, since recording a mail takes many times its size.
        ThreadPoolExecutor(1, "smtp-large") as for_large,
    ):
        serving = _serve(listener, Door(name, threads, for_large, tls, is_tls_needed), stop)
        thread = threading.Thread(target=asyncio.run, args=[serving], name="smtp")
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            stop.set()
            thread.join()
            for each in (for_large, threads):
                each.shutdown(wait=False, cancel_futures=True)


async def _serve(listener: socket.socket, door: Door, stop: threading.Event) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(door), sock=listener)
    await asyncio.to_thread(stop.wait)
    server.close()
    door.is_stopping, give_up_at = True, loop.time() + STOP_SECONDS
    for connection in list(door.connections):
        # The others hang up when they have answered.
        if not connection.is_recording:
            connection.hang_up(STOPPING)
    while door.connections and loop.time() < give_up_at:
        await asyncio.sleep(0.02)
