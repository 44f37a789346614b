"""The processor time of one HTTP call, on a new connection and on a reused one."""

import ssl
import tempfile
import time
from collections.abc import Callable
from socket import socket

import trustme

from benchmark import report
from ledger.providers.kit.transport import reuse, web
from ledger.providers.kit.transport.deadline import Deadline
from tests.support.server import Request, Server


class Provider(Server):
    def answer(self, request: Request) -> Callable[[socket], None]:
        def serve(connection: socket) -> None:
            while True:
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
                if not connection.recv(65_536):
                    return

        return serve


def run(*, rounds: int, actions: int) -> None:
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    rows = []
    with tempfile.NamedTemporaryFile() as ca_file:
        authority.cert_pem.write_to_path(ca_file.name)
        for name, tls in (("HTTP", None), ("HTTPS", context)):
            with Provider(tls) as provider:
                request = web.Request("POST", provider.url, {}, b"x" * 260, ca_file.name, proxy="")
                taken = [
                    [_microseconds(request, actions, is_reused) for is_reused in (False, True)]
                    for _ in range(rounds)
                ]
            rows.append([name, *(report.spread(each, 0) for each in zip(*taken, strict=True))])
    report.table(["One call, µs", "On a new connection", "On a reused one"], rows)


def _microseconds(request: web.Request, calls: int, is_reused: bool) -> float:
    with reuse.allowed(is_reused):
        web.exchange(request, Deadline.after(30))
        # Of this thread alone, since the provider's share the process.
        started = time.thread_time()
        for _ in range(calls):
            web.exchange(request, Deadline.after(30))
        return 1e6 * (time.thread_time() - started) / calls
