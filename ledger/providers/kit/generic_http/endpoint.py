"""What `api`, `http` and `webhook` share: an address of the user's own, and its statuses."""

import re
from abc import abstractmethod
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from ledger.formats import urls
from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import BadSecret, ascii_secret, secret
from ledger.providers.kit.fields import HeaderName, HeaderValue, Url, Variable, check_url
from ledger.providers.kit.provider import Call, Provider
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Verdict

PERMANENT_REFUSALS = frozenset({400, 401, 403, 404, 405, 410, 413, 415, 422})
# Headers that describe a request. A reply has their values for reasons of its own.
_DESCRIPTIVE = re.compile(r"(?i)(accept(-.+)?|content-.+|.*version|prefer|cache-control)$")

Status = Annotated[int, Field(ge=300, le=599)]


class Remote(Provider):
    """A server of which only the channel's settings say anything."""

    headers: dict[HeaderName, HeaderValue] = Field({}, description="Sent with every request.")
    secret_headers: dict[HeaderName, Variable] = Field(
        {}, description="Headers whose values are secrets, each given by its name."
    )
    refusal_statuses: list[Status] = Field(
        [], description="More statuses that prove a request was not accepted, and never will be."
    )
    retry_statuses: list[Status] = Field(
        [], description="More statuses that prove a request was not accepted, but may be later."
    )
    ca_file: str | None = Field(None, description="Certificates to trust instead of the system's.")

    @abstractmethod
    def url_or_variable(self) -> tuple[str | None, str | None]:
        """The address as it is written, or else the name of the secret that holds it."""

    @abstractmethod
    def judge_success(self, response: web.Response, call: Call) -> Verdict:
        """What a 2xx proves."""

    def _judge(self, response: web.Response, call: Call) -> Verdict:
        if response.is_success:
            return self.judge_success(response, call)
        if response.is_rate_limited or response.status in self.retry_statuses:
            return response.refused(temporary=True)
        if response.status in {*PERMANENT_REFUSALS, *self.refusal_statuses}:
            return response.refused()
        return response.unknown()

    def check(self, deadline: Deadline) -> list[Check]:
        request = web.Request("", self.full_url(), ca_file=self.ca_file, proxy=self.proxy)
        web.connect_only(request, deadline)
        words = f"{self.address()} takes connections. Only a real request can test credentials."
        return [Check("ok", words)]

    def configured_headers(self) -> dict[str, str]:
        hidden = {name: secret(variable) for name, variable in self.secret_headers.items()}
        return {**self.headers, **hidden}

    def full_url(self) -> str:
        url, variable = self.url_or_variable()
        try:
            return url or check_url(secret(variable or ""))
        except ValueError as error:
            raise BadSecret(variable or "", str(error)) from None

    def address(self) -> str:
        url, is_secret = urlsplit(self.full_url()), self.url_or_variable()[1]
        return f"{url.scheme}://{url.netloc}{'/…' if is_secret else url.path}"

    def secret_names(self) -> dict[str, str]:
        hidden = {f"secret_headers.{name}": v for name, v in self.secret_headers.items()}
        return {**super().secret_names(), **hidden}

    def secrets(self) -> list[str]:
        self.full_url()
        for variable in self.secret_headers.values():
            ascii_secret(variable)
        return super().secrets()

    def redactions(self) -> list[str]:
        """A server may quote a token without its scheme, or an address without its host."""
        whole = super().redactions()
        values = [secret(variable) for variable in self.secret_headers.values()]
        values += [value for name, value in self.headers.items() if not _DESCRIPTIVE.match(name)]
        parts = [part for value in values for part in (value, *value.split()[-1:])]
        if self.url_or_variable()[1]:
            url = urlsplit(self.full_url())
            parts += [url.path, url.query, *urls.credentials_in(self.full_url())]
        return [*whole, *parts]

    def account_settings(self) -> object:
        return self.url_or_variable()[0], sorted(self.headers.items())


class Endpoint(Remote):
    """One address, which takes any JSON."""

    payload_kind: ClassVar[str] = "json"

    url: Url | None = Field(None, description="Where requests go.")
    url_env: Variable | None = Field(None, description="In place of url, if the address is secret.")

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("needs url, or url_env in its place")
        return self

    def url_or_variable(self) -> tuple[str | None, str | None]:
        return self.url, self.url_env

    @abstractmethod
    def request_line(self, call: Call) -> tuple[str, dict[str, str]]:
        """The method, and the headers that this provider adds."""

    def send(self, call: Call) -> Verdict:
        method, own_headers = self.request_line(call)
        headers = {
            "Content-Type": "application/json",
            **call.trace_headers,
            **self.configured_headers(),
            "Onceward-Intent-Id": str(call.intent_id),
            **({call.key_header: call.key_value} if call.key_header else {}),
            **own_headers,
        }
        request = web.Request(method, self.full_url(), headers, call.body, self.ca_file, self.proxy)
        return web.send(request, call.deadline, lambda reply: self._judge(reply, call))
