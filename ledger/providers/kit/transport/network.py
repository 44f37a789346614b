"""Connecting, and network failures in plain words."""

import socket
import ssl
from functools import cache

from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.wire import Place


@cache
def tls_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


def connect(to: Place, ca_file: str | None, deadline: Deadline) -> socket.socket:
    connection = socket.create_connection((to.host, to.port), deadline.check())
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if to.is_tls:
            connection.settimeout(deadline.check())
            return tls_context(ca_file).wrap_socket(connection, server_hostname=to.host.rstrip("."))
    except BaseException:
        connection.close()
        raise
    return connection


def describe(error: BaseException) -> str:
    """Libraries' messages can quote addresses and headers, so only the kind of failure is told."""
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
