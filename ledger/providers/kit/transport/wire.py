"""HTTP/1.1 as bytes: writing one request, and reading one reply with llhttp."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

MAX_HEAD_BYTES = 1024 * 1024

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HEAD = re.compile(r"[A-Z]+ [!-~]+ HTTP/1\.1(\r\n[!-9;-~]+: [\t -~\x80-\xff]*)+")


class Place(NamedTuple):
    is_tls: bool
    host: str
    port: int
    host_header: str
    target: str


@lru_cache(maxsize=256)
def place(url: str) -> Place:
    parts = urlsplit(url)
    usual = _DEFAULT_PORTS[parts.scheme]
    return Place(
        is_tls=parts.scheme == "https",
        host=parts.hostname or "",
        port=parts.port or usual,
        host_header=parts.netloc.removesuffix(f":{usual}"),
        target=(parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
    )


def request(
    method: str, to: Place, headers: Mapping[str, str], body: bytes | None, keep_alive: bool
) -> bytes:
    """Raises if a header could be read as anything but one header."""
    own = {"Host": to.host_header, "User-Agent": "Onceward", "Accept-Encoding": "identity"}
    framing = {"Connection": "keep-alive" if keep_alive else "close"}
    if body is not None or method != "GET":
        framing["Content-Length"] = str(len(body or b""))
    lines = {
        name.lower(): f"{name}: {value}"
        for group in (own, headers, framing)
        for name, value in group.items()
    }
    head = "\r\n".join([f"{method} {to.target} HTTP/1.1", *lines.values()])
    if head.count("\n") != len(lines) or not _HEAD.fullmatch(head):
        raise ValueError("not a well-formed request")
    return b"".join((head.encode("latin-1"), b"\r\n\r\n", body or b""))


class Reply:
    """`status` is set once the headers are whole. Header names are in lower case."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.is_whole = self.leaves_it_open = False
        self._received = 0
        self._stated: int | None = None
        self._parser = httptools.HttpResponseParser(self)
        # A sloppy server's status is still its answer.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_keep_alive=True,
            lenient_spaces_after_chunk_size=True,
        )

    def feed(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            # The status line was whole, and only a header after it is not well formed.
            self.status, self.leaves_it_open = self.status or self._stated, False
            raise
        if self.status is None and self._received > MAX_HEAD_BYTES:
            raise ValueError("the headers do not end")

    def hung_up(self) -> None:
        """The server closed cleanly. That ends a body only if nothing else was to end it."""
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        if self.status is None or is_chunked or "content-length" in self.headers:
            raise ConnectionResetError
        self.is_whole = True

    def on_message_begin(self) -> None:
        self.leaves_it_open = False

    def close(self) -> None:
        """The parser refers back to this, which would keep the body until a collection."""
        del self._parser

    def on_status(self, words: bytes) -> None:
        if (code := self._parser.get_status_code()) >= 200:
            self._stated = code

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status is None:
            self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if self.status is None and self._parser.get_status_code() >= 200:
            self.status = self._parser.get_status_code()
        elif self.status is None:
            self.headers.clear()

    def on_body(self, data: bytes) -> None:
        if not self.is_whole:
            self.body += data

    def on_message_complete(self) -> None:
        if self.status is not None and not self.is_whole:
            self.is_whole, self.leaves_it_open = True, self._parser.should_keep_alive()
