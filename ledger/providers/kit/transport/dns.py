"""Resolving a host name within a deadline. The system's resolver takes no timeout."""

import socket
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from ledger.providers.kit.transport.deadline import Deadline

Addresses = Sequence[tuple[Any, ...]]

_lock = threading.Lock()
# Calls share a look-up that is under way, so a silent resolver holds one thread for each name.
_under_way: dict[tuple[str, int], Future[Addresses]] = {}


def resolve(host: str, port: int, deadline: Deadline) -> Addresses:
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            socket.inet_pton(family, host)
            return [(family, socket.SOCK_STREAM, 0, "", (host, port))]
    left = deadline.check()
    with _lock:
        if (answer := _under_way.get((host, port))) is None:
            answer = Future()
            threading.Thread(target=_ask, args=(host, port, answer), daemon=True).start()
            _under_way[host, port] = answer
    return answer.result(left)


def _ask(host: str, port: int, answer: Future[Addresses]) -> None:
    try:
        answer.set_result(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except Exception as error:
        answer.set_exception(error)
    finally:
        with _lock:
            _under_way.pop((host, port), None)
