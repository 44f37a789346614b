"""A small HTTP server on a real loopback socket, for fake providers to build on."""

import itertools
import json
import os
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)

    def write(self, connection):
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **self.headers}
        lines = [f"HTTP/1.1 {self.status} Reply", *(f"{k}: {v}" for k, v in headers.items())]
        connection.sendall("\r\n".join([*lines, "Connection: close", "", ""]).encode() + body)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


@cache
def _ports(pid):
    """Below those that the kernel hands out, and apart from the other test processes' ports."""
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    block = int(worker.removeprefix("gw")) % 10 if worker else 10 + pid % 30
    return itertools.cycle(range(10_000 + 500 * block, 10_500 + 500 * block))


def free_port():
    for port in itertools.islice(_ports(os.getpid()), 500):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free.")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class Server:
    """`answer` returns a Reply, raw bytes, a function of the socket, or None to hang up."""

    def __init__(self, tls=None, port=0):
        self.requests = []
        self.lock = threading.RLock()
        self.release = threading.Event()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                length = int(self.headers.get("Content-Length") or 0)
                request = Request(self.command, self.path, self.headers, self.rfile.read(length))
                if len(request.body) < length:
                    return
                outer.requests.append(request)
                reply = outer.answer(request)
                with suppress(OSError):
                    if isinstance(reply, bytes):
                        self.connection.sendall(reply)
                    elif reply:
                        getattr(reply, "write", reply)(self.connection)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 1024

        self._server = Listener(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def answer(self, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()
