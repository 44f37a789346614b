"""One HTTP request: no retries, no redirects, one deadline."""

import base64
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ledger.providers.kit import foreign_json
from ledger.providers.kit.transport import network, proxies, rate_limits, redaction, reuse, targets
from ledger.providers.kit.transport.connection import Connection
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
        headers = {name: redaction.text(value, secrets) for name, value in self.headers.items()}
        return replace(self, headers=headers, body=redaction.body(self.body, secrets))

    def redacted(self, secrets: list[str]) -> "Response":
        """A copy to pass on: with only the allowed headers, and none of these secrets."""
        headers = redaction.headers(self.headers, secrets)
        return replace(self, headers=headers, body=redaction.body(self.body, secrets))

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
        is_text = redaction.is_text(self.body, is_whole=not self.truncated)
        return {
            "status": self.status,
            "reply": self.body.decode(errors="replace"),
            "reply_base64": "" if is_text else base64.b64encode(self.body).decode(),
            "truncated": self.truncated,
            "headers": redaction.headers(self.headers),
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
    stage, kept, connected = Stage.CONNECTING, None, None
    try:
        target = targets.of(request.url)
        proxy = proxies.choose(request.proxy, target)
        pool = reuse.pool(target.is_tls, target.host, target.port, request.ca_file, proxy)
        kept, may_keep = pool.take(), pool.is_on
        connected = kept or network.connect(target, request.ca_file, deadline, proxy)
        connection = Connection(connected, target, deadline)
        headers = {**request.headers, "Connection": "keep-alive" if may_keep else "close"}
        connection.compose(request.method, headers, request.body)
        # The last check before any byte of the request leaves.
        deadline.check()
        stage = Stage.SENDING
        # A server may refuse a large request and hang up before reading it all.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            connection.send()
            stage = Stage.AWAITING_REPLY
        response = Response(*connection.receive(limit), truncated=not connection.is_whole)
        if may_keep and stage != Stage.SENDING and response.is_success and connection.is_reusable:
            pool.keep(connected)
            connected = None
        return response
    except Exception as error:
        if kept and stage != Stage.CONNECTING:
            pool.suspend()
        raise NoAnswer(stage, "it timed out" if deadline.has_passed else describe(error)) from None
    finally:
        if connected:
            connected.close()


def connect_only(request: Request, deadline: Deadline) -> None:
    try:
        target = targets.of(request.url)
        proxy = proxies.choose(request.proxy, target)
        network.connect(target, request.ca_file, deadline, proxy).close()
    except Exception as error:
        raise NoAnswer(Stage.CONNECTING, describe(error)) from None
