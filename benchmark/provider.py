"""The provider that every subject calls. It counts effects, and takes as long as it is asked to.

It shares the cores with what is measured, so it is a bare event loop.
"""

import selectors
import socket
import sys
import time
from collections import deque
from contextlib import suppress

import httptools
import orjson

_selector = selectors.DefaultSelector()
_effects: list[str] = []
_distinct: set[str] = set()
_delayed: deque[tuple[float, "Caller", str]] = deque()


class Caller:
    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.body, self.stays = connection, b"", True
        self.parser = httptools.HttpRequestParser(self)
        _selector.register(connection, selectors.EVENT_READ, self)

    def read(self) -> None:
        with suppress(OSError):
            if data := self.connection.recv(65_536):
                self.parser.feed_data(data)
                return
        self.close()

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        body, self.body, self.stays = self.body, b"", self.parser.should_keep_alive()
        if not body:
            self.reply(orjson.dumps([len(_effects), len(_distinct)]))
        elif seconds := (request := orjson.loads(body)).get("takes"):
            _delayed.append((time.monotonic() + seconds, self, request["action"]))
        else:
            self.act(request["action"])

    def act(self, action: str) -> None:
        _effects.append(action)
        _distinct.add(action)
        self.reply(b'{"id":"effect-%d"}' % len(_effects))

    def reply(self, body: bytes) -> None:
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        with suppress(OSError):
            self.connection.sendall(head % len(body) + body)
        if not self.stays:
            self.close()

    def close(self) -> None:
        with suppress(ValueError, KeyError):
            _selector.unregister(self.connection)
        self.connection.close()


def serve(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=4096)
    _selector.register(listener, selectors.EVENT_READ)
    while True:
        for key, _ in _selector.select(_delayed[0][0] - time.monotonic() if _delayed else None):
            if key.data:
                key.data.read()
            else:
                Caller(listener.accept()[0])
        while _delayed and _delayed[0][0] <= time.monotonic():
            _, caller, action = _delayed.popleft()
            caller.act(action)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
