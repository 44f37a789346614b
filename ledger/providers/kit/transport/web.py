"""One HTTP request: no retries, no redirects, one deadline."""

import base64
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ledger.providers.kit import foreign_json
from ledger.providers.kit.transport import harmless, network, proxies, rate_limits, reuse, wire
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.network import describe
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
    # None follows ONCEWARD_PROXY, and an empty one goes direct.
    proxy: str | None = None


@dataclass(frozen=True)
class Response:
    status: int
    # By their names in lower case.
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    # The body was not read to its end.
    truncated: bool = False

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> dict[str, Any]:
        """The body if it is a JSON object, and otherwise an empty one."""
        try:
            document = foreign_json.load(self.body)
        except ValueError:
            return {}
        return document if isinstance(document, dict) else {}

    @property
    def is_rate_limited(self) -> bool:
        return rate_limits.is_reached(self.status, self.headers, self.body)

    @property
    def retry_after_seconds(self) -> float | None:
        return rate_limits.wait_seconds(self.status, self.headers, self.body)

    def without(self, secrets: list[str]) -> "Response":
        headers = {name: harmless.text(value, secrets) for name, value in self.headers.items()}
        return replace(self, headers=headers, body=harmless.body(self.body, secrets))

    def redacted(self, secrets: list[str]) -> "Response":
        """Fit to pass on: with only its harmless headers, and none of these secrets."""
        headers = harmless.headers(self.headers, secrets)
        return replace(self, headers=headers, body=harmless.body(self.body, secrets))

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
        is_text = harmless.is_text(self.body, is_whole=not self.truncated)
        return {
            "status": self.status,
            "reply": self.body.decode(errors="replace"),
            "reply_base64": "" if is_text else base64.b64encode(self.body).decode(),
            "truncated": self.truncated,
            "headers": harmless.headers(self.headers),
        }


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
    stage, kept, connection = Stage.CONNECTING, None, None
    try:
        place = wire.place(request.url)
        proxy = proxies.choose(request.proxy, place)
        pool = reuse.pool(place.is_tls, place.host, place.port, request.ca_file, proxy)
        kept, may_keep = pool.take(), pool.is_on
        connection = kept or network.connect(place, request.ca_file, deadline, proxy)
        message = wire.request(request.method, place, request.headers, request.body, may_keep)
        # The last check before any byte of the request leaves.
        deadline.check()
        stage = Stage.SENDING
        # A server may refuse a large request and hang up before reading it all.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            _write(connection, message, deadline)
            stage = Stage.AWAITING_REPLY
        reply = wire.Reply()
        response = _read(connection, reply, deadline, limit)
        if may_keep and reply.leaves_it_open and response.is_success and stage != Stage.SENDING:
            pool.keep(connection)
            connection = None
        return response
    except Exception as error:
        if kept and stage != Stage.CONNECTING:
            pool.suspend()
        raise NoAnswer(stage, "it timed out" if deadline.has_passed else describe(error)) from None
    finally:
        if connection:
            connection.close()


def connect_only(request: Request, deadline: Deadline) -> None:
    try:
        place = wire.place(request.url)
        proxy = proxies.choose(request.proxy, place)
        network.connect(place, request.ca_file, deadline, proxy).close()
    except Exception as error:
        raise NoAnswer(Stage.CONNECTING, describe(error)) from None


def _write(connection: socket.socket, message: bytes, deadline: Deadline) -> None:
    unsent = memoryview(message)
    while unsent:
        connection.settimeout(deadline.check())
        unsent = unsent[connection.send(unsent) :]


def _read(connection: socket.socket, reply: wire.Reply, deadline: Deadline, limit: int) -> Response:
    """With as much of the body as arrives. The status stands even if the rest is lost."""
    try:
        while not reply.is_whole and len(reply.body) < limit:
            connection.settimeout(deadline.check())
            if data := connection.recv(65_536):
                reply.feed(data)
            else:
                reply.hung_up()
    except Exception:
        if reply.status is None:
            raise
    finally:
        reply.close()
    assert reply.status is not None
    return Response(reply.status, reply.headers, bytes(reply.body), truncated=not reply.is_whole)
