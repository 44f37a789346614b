"""Connecting, and network failures in plain words."""

import socket
import ssl
from contextlib import suppress
from functools import cache
from typing import Any

from ledger.providers.kit.transport import dns
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.proxies import NoTunnel, Proxy, tunnel
from ledger.providers.kit.transport.targets import Target


@cache
def tls_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


def dial(host: str, port: int, deadline: Deadline) -> socket.socket:
    """The name's look-up and all of its addresses share the one deadline."""
    *others, last = dns.resolve(host, port, deadline)
    for address in others:
        with suppress(OSError):
            # One that never answers leaves time for the next.
            return _open(address, deadline.check() / 2, deadline)
    return _open(last, deadline.check(), deadline)


def _open(address: tuple[Any, ...], seconds: float, deadline: Deadline) -> socket.socket:
    connection = socket.socket(*address[:3])
    try:
        connection.settimeout(seconds)
        connection.connect(address[4])
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(deadline.check())
    except BaseException:
        connection.close()
        raise
    return connection


def connect(
    to: Target, ca_file: str | None, deadline: Deadline, proxy: Proxy | None = None
) -> socket.socket:
    try:
        connection = dial((proxy or to).host, (proxy or to).port, deadline)
    except OSError as error:
        if proxy:
            raise NoTunnel(f"the proxy could not be reached, because {describe(error)}") from None
        raise
    try:
        if proxy:
            tunnel(connection, proxy, to, deadline)
        if to.is_tls:
            connection.settimeout(deadline.check())
            return tls_context(ca_file).wrap_socket(connection, server_hostname=to.host.rstrip("."))
    except BaseException:
        connection.close()
        raise
    return connection


def describe(error: BaseException) -> str:
    """Libraries' messages can quote addresses and headers, so only the kind of failure is told."""
    if isinstance(error, NoTunnel):
        return str(error)
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"the certificate was not trusted ({cause.verify_message})"
        for kind, words in (
            (TimeoutError, "it timed out"),
            (socket.gaierror, "the host name was not found"),
            (ConnectionRefusedError, "the connection was refused"),
            (ConnectionError, "the connection was dropped"),
            (ssl.SSLError, "TLS failed"),
        ):
            if isinstance(cause, kind):
                return words
        cause = cause.__cause__ or cause.__context__
    return f"the exchange broke down ({type(error).__name__})"
