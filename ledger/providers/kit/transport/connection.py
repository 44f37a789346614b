"""urllib3's connection over a socket of ours, so that one deadline covers every read and write."""

import http.client
import io
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from urllib3.connection import HTTPConnection

from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.targets import Target

# urllib3 would let a folded line or a control character through.
_HEADER = re.compile(r"[!-9;-~]+: [\t -~\x80-\xff]*")


class Connection:
    """One request and its reply. The socket stays its owner's to close."""

    def __init__(self, connected: socket.socket, to: Target, deadline: Deadline) -> None:
        self._raw = _Timed(connected, deadline)
        self._to, self._socket = to, _Socket(self._raw)
        self._http = HTTPConnection(to.host, to.port)
        self._http.sock, self._http.response_class = self._socket, _FinalResponse
        self.is_whole = False

    def compose(self, method: str, headers: Mapping[str, str], body: bytes | None) -> None:
        """Sends nothing, so whatever it raises is proof that no byte left."""
        own = {"Host": self._to.host_header, "User-Agent": "Onceward"}
        lines = {name.lower(): (name, value) for name, value in (*own.items(), *headers.items())}
        if not all(_HEADER.fullmatch(f"{name}: {value}") for name, value in lines.values()):
            raise ValueError("not a well-formed header")
        lines.pop("content-length", None)
        self._http.request(
            method,
            self._to.path_and_query,
            body if method == "GET" else body or b"",
            dict(lines.values()),
            preload_content=False,
            decode_content=False,
        )

    def send(self) -> None:
        self._raw.write(b"".join(self._socket.unsent))

    def receive(self, limit: int) -> tuple[int, dict[str, str], bytes]:
        """The status, headers and as much of the body as arrives. The status stands without it."""
        reply, body = self._http.getresponse(), bytearray()
        self._raw.may_end = True
        with suppress(Exception):
            while len(body) < limit and (data := reply.read1(65_536)):
                body += data
            self.is_whole = reply.isclosed()
        return reply.status, {k.lower(): v for k, v in reply.headers.items()}, bytes(body)

    @property
    def is_reusable(self) -> bool:
        """The server said that it stays open, and sent one whole reply and nothing more."""
        is_drained = self._socket.tell() == self._raw.tell()
        return self.is_whole and not self._http.is_closed and is_drained


class _Timed(io.RawIOBase):
    """A socket's own timeout would restart at every read."""

    def __init__(self, connected: socket.socket, deadline: Deadline) -> None:
        self._connected, self._deadline = connected, deadline
        self._received, self.may_end = 0, False

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._received

    def readinto(self, buffer: Any) -> int:
        self._connected.settimeout(self._deadline.check())
        count = self._connected.recv_into(buffer)
        # urllib3 would take a reply that is cut off in its status line or headers as complete.
        if not (count or self.may_end):
            raise ConnectionResetError
        self._received += count
        return count

    def write(self, data: Any) -> int:
        unsent = memoryview(data)
        while unsent:
            self._connected.settimeout(self._deadline.check())
            unsent = unsent[self._connected.send(unsent) :]
        return len(data)


class _Socket(io.BufferedReader):
    """What urllib3 takes for its socket. It holds the request back, and closes nothing."""

    def __init__(self, raw: _Timed) -> None:
        super().__init__(raw)
        self.unsent: list[bytes] = []

    def sendall(self, data: bytes) -> None:
        self.unsent.append(data)

    def makefile(self, mode: str) -> "_Socket":
        return self

    def settimeout(self, seconds: float | None) -> None:
        pass

    def close(self) -> None:
        pass


class _FinalResponse(http.client.HTTPResponse):
    def begin(self) -> None:
        """Only a 100 is skipped otherwise, and `103 Early Hints` would pass for the answer."""
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()
