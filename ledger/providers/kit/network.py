"""TLS settings, and network failures in plain words."""

import socket
import ssl
from functools import cache


@cache
def tls_context(ca_file: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file)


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
