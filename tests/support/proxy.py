"""An egress proxy that tunnels to this machine only, whatever name it is asked for."""

import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    def __init__(self):
        self.asked, self.credentials = [], []
        # Bytes to answer with in place of a tunnel, or a function of the socket.
        self.instead = None
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_CONNECT(self):
                outer.asked.append(self.path)
                outer.credentials.append(self.headers["Proxy-Authorization"])
                with suppress(OSError):
                    if callable(outer.instead):
                        outer.instead(self.connection)
                    elif outer.instead is not None:
                        self.connection.sendall(outer.instead)
                    else:
                        _relay(self.connection, int(self.path.rpartition(":")[2]))

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _relay(near, port):
    with socket.create_connection(("127.0.0.1", port)) as far:
        near.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        while True:
            for source in select.select([near, far], [], [])[0]:
                if not (data := source.recv(65_536)):
                    return
                (far if source is near else near).sendall(data)
