"""An HTTP server that keeps its connections and costs little: one thread, and llhttp."""

import asyncio
import json
import threading
from dataclasses import dataclass, field

import httptools


@dataclass
class Request:
    was_kept: bool
    target: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes = b""


@dataclass
class Answer:
    data: bytes = b""
    hangs_up: bool = False
    after_seconds: float = 0


def reply(status, document, **how):
    body = json.dumps(document).encode()
    head = b"HTTP/1.1 %d Reply\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return Answer(head % (status, len(body)) + body, **how)


class _Connection(asyncio.Protocol):
    def __init__(self, answer, everyone):
        self.answer, self.everyone, self.request = answer, everyone, Request(was_kept=False)
        self.parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self.transport = transport
        self.everyone.add(transport)

    def connection_lost(self, _):
        self.everyone.discard(self.transport)
        self.parser = None

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, part):
        self.request.target += part.decode()

    def on_header(self, name, value):
        self.request.headers[name.decode().lower()] = value.decode()

    def on_body(self, part):
        self.request.body += part

    def on_message_complete(self):
        answer, self.request = self.answer(self.request), Request(was_kept=True)
        answer.hangs_up |= not self.parser.should_keep_alive()
        if answer.after_seconds:
            asyncio.get_running_loop().call_later(answer.after_seconds, self._write, answer)
        else:
            self._write(answer)

    def _write(self, answer):
        if not self.transport.is_closing():
            self.transport.write(answer.data)
            if answer.hangs_up:
                self.transport.close()


class Host:
    """Any number of servers, each on a loopback port of its own."""

    def __init__(self):
        self._loop, self._servers, self._connections = asyncio.new_event_loop(), [], set()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def serve(self, answer, tls=None):
        """`answer` turns a Request into an Answer, and must not block. Returns the address."""
        server = self._run(
            self._loop.create_server(
                lambda: _Connection(answer, self._connections), "127.0.0.1", 0, ssl=tls, backlog=512
            )
        )
        self._servers.append(server)
        return f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _close(self):
        for server in self._servers:
            server.close()
        for connection in list(self._connections):
            connection.abort()
        await asyncio.sleep(0.01)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
