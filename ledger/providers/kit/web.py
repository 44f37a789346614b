"""One HTTP request on a new connection: no retries, no redirects, one deadline.

A kept-alive connection that the server has just closed looks like a lost reply, so none is kept.
"""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from urllib3 import HTTPHeaderDict
from urllib3.connection import HTTPConnection, HTTPSConnection

from ledger.providers.kit.deadline import Deadline
from ledger.providers.kit.network import describe, tls_context
from ledger.providers.kit.verdict import Stage, Verdict

MAX_SEND_REPLY_BYTES = 1024 * 1024
MAX_READ_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)
    ca_file: str | None = None


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> dict[str, Any]:
        """The body if it is a JSON object, and otherwise an empty one."""
        try:
            document = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return document if isinstance(document, dict) else {}

    @property
    def retry_after_seconds(self) -> float | None:
        value = self.headers.get("Retry-After", "").strip()
        if value.isascii() and value.isdigit():
            return float(value)
        try:
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except (ValueError, OverflowError):
            return None

    def accepted(self, provider_id: object = None, **facts: Any) -> Verdict:
        known_id = str(provider_id) if type(provider_id) in (str, int) else ""
        return Verdict.accepted(provider_id=known_id, **self._facts(), **facts)

    def refused(self, name: str = "", *, temporary: bool = False) -> Verdict:
        return Verdict.refused(
            Stage.ANSWERED,
            temporary=temporary,
            retry_after_seconds=self.retry_after_seconds,
            error=f"The provider refused it with {self._named(name)}.",
            **self._facts(),
        )

    def unknown(self, name: str = "") -> Verdict:
        error = f"The provider answered {self._named(name)}, which does not say whether it acted."
        return Verdict.unknown(Stage.ANSWERED, error=error, **self._facts())

    def _named(self, name: str) -> str:
        return f"{self.status} {name[:80]}".strip()

    def _facts(self) -> dict[str, Any]:
        return {"status": self.status, "reply": self.body.decode(errors="replace")}


class NoAnswer(Exception):
    def __init__(self, stage: Stage, why: str) -> None:
        super().__init__(why)
        self.stage = stage


def send(request: Request, deadline: Deadline, judge: Callable[[Response], Verdict]) -> Verdict:
    try:
        response = exchange(request, deadline, limit=MAX_SEND_REPLY_BYTES)
    except NoAnswer as silence:
        if silence.stage == Stage.CONNECTING:
            error = f"Nothing was sent: {silence}."
            return Verdict.refused(silence.stage, temporary=True, error=error)
        return Verdict.unknown(silence.stage, error=f"No answer came: {silence}.")
    return judge(response)


def exchange(request: Request, deadline: Deadline, *, limit: int = MAX_READ_BYTES) -> Response:
    url = urlsplit(request.url)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = HTTPHeaderDict({"User-Agent": "Onceward", "Connection": "close"})
    headers.update(request.headers)
    stage = Stage.CONNECTING
    try:
        with closing(_connection(request, deadline.check())) as connection:
            connection.connect()
            with deadline.enforced_on(connection.sock):
                # The last check before any byte of the request leaves.
                deadline.check()
                stage = Stage.SENDING
                # A server may refuse a large request and hang up before reading it all.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(
                        request.method, target, request.body, headers, preload_content=False
                    )
                    stage = Stage.AWAITING_REPLY
                with connection.getresponse() as response:
                    # A connection cut at the deadline reads like the end of the headers.
                    deadline.check()
                    return Response(response.status, response.headers, _read(response, limit))
    except Exception as error:
        raise NoAnswer(stage, "it timed out" if deadline.has_passed else describe(error)) from None


def connect_only(request: Request, deadline: Deadline) -> None:
    try:
        with closing(_connection(request, deadline.check())) as connection:
            connection.connect()
    except Exception as error:
        raise NoAnswer(Stage.CONNECTING, describe(error)) from None


def _connection(request: Request, timeout: float) -> HTTPConnection:
    url = urlsplit(request.url)
    host = url.hostname or ""
    if url.scheme == "https":
        context = tls_context(request.ca_file)
        return HTTPSConnection(host, url.port or 443, timeout=timeout, ssl_context=context)
    return HTTPConnection(host, url.port or 80, timeout=timeout)


def _read(response: Any, limit: int) -> bytes:
    """As much of the body as arrives. The status stands even if the rest is lost."""
    body = bytearray()
    with suppress(Exception):
        while len(body) < limit and (chunk := response.read1(65_536, decode_content=False)):
            body += chunk
    return bytes(body)
