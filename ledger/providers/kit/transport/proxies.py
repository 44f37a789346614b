"""Which egress proxy a request takes, and asking it for a tunnel.

Plain HTTP is tunnelled too. A proxy that forwarded it could repeat the request, and its error
pages could not be told from the provider's answers.
"""

import base64
import os
import re
import socket
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.targets import Target

VARIABLE, EXCEPTIONS = "ONCEWARD_PROXY", "ONCEWARD_NO_PROXY"
MAX_HEAD_BYTES = 64 * 1024
_HEAD = re.compile(rb"HTTP/1\.[01] ([2-5]\d\d)\b.*?\r?\n\r?\n", re.DOTALL)


class NoTunnel(Exception):
    """No byte of the request has left. Its message holds no secret."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    credentials: bytes = field(repr=False)


def parse(url: str) -> Proxy:
    try:
        parts = urlsplit(url)
        is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
        is_plain = re.fullmatch(r"[!-~]{1,2000}", url) and parts.port != 0
        if parts.scheme == "http" and parts.hostname and is_bare and is_plain:
            sign_in = f"{parts.username}:{parts.password or ''}" if parts.username else ""
            return Proxy(parts.hostname, parts.port or 80, unquote_to_bytes(sign_in))
    except ValueError:
        pass
    raise ValueError("must be an address such as http://proxy.example.com:3128")


def check_setting(url: str) -> str:
    """For a channel's `proxy`, which is stored and shown."""
    if url and parse(url).credentials:
        raise ValueError(f"must not hold a user name or password. Put those in {VARIABLE}")
    return url


def choose(setting: str | None, to: Target) -> Proxy | None:
    """`setting` is the channel's: None follows the environment, and an empty one goes direct."""
    if setting is not None:
        return parse(setting) if setting else None
    url = os.environ.get(VARIABLE, "").strip()
    if not url or is_excepted(to.host):
        return None
    try:
        return parse(url)
    except ValueError as error:
        raise NoTunnel(f"{VARIABLE} {error}") from None


def is_excepted(host: str) -> bool:
    names = os.environ.get(EXCEPTIONS, "").lower().replace(",", " ").split()
    return any(f".{host.rstrip('.')}".endswith(f".{name.lstrip('*.')}") for name in names)


def tunnel(connection: socket.socket, proxy: Proxy, to: Target, deadline: Deadline) -> None:
    authority = f"[{to.host}]:{to.port}" if ":" in to.host else f"{to.host}:{to.port}"
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", "User-Agent: Onceward"]
    if proxy.credentials:
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(proxy.credentials).decode()}")
    connection.settimeout(deadline.check())
    connection.sendall("\r\n".join([*lines, "", ""]).encode("ascii"))
    received = b""
    while not (head := _HEAD.match(received)):
        connection.settimeout(deadline.check())
        data = connection.recv(4096)
        if not data or len(received) > MAX_HEAD_BYTES:
            raise NoTunnel("the proxy opened no tunnel")
        received += data
    if not head[1].startswith(b"2"):
        raise NoTunnel(f"the proxy refused the tunnel with {head[1].decode()}")
    # They would be read as the provider's answer to a request that it has not seen.
    if received[head.end() :]:
        raise NoTunnel("the proxy sent more than its answer")
