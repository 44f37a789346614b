"""Any HTTP API. The payload names the request, and the channel says which ones it may be."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError, model_validator

from ledger.formats import documents, form_bodies
from ledger.providers.kit.auth.oauth import NoToken, OAuth, basic
from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import BadSecret, secret
from ledger.providers.kit.fields import ONE_A_LINE, HeaderName, Url, Variable
from ledger.providers.kit.generic_http import api_request, routes
from ledger.providers.kit.generic_http.api_request import ApiRequest, Encoding, Limits
from ledger.providers.kit.generic_http.conditions import Pointer
from ledger.providers.kit.generic_http.declared_proof import DeclaredProof
from ledger.providers.kit.provider import Call, Gist, Likeness
from ledger.providers.kit.records import Found, LookUpFailed, Query, Reader
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict

_CONTENT_TYPES = {"json": "application/json", "form": form_bodies.FORM}
# Credentials, our own headers, and those by which a server can be led to another method or path.
_NEVER_PASSED = re.compile(
    "(proxy-)?authorization|cookie|idempotency-key|onceward-.*|content-type|accept-encoding"
    "|host|forwarded|x-forwarded-.*|x-(original|rewrite)-ur[il]|x-http-method|.*method-override"
)


def _folded(header: str) -> str:
    """Servers that speak CGI read _ and - in a name alike."""
    return header.lower().replace("_", "-")


def _passable(header: str) -> str:
    if _NEVER_PASSED.fullmatch(_folded(header)):
        raise ValueError("is a header that a payload may never set")
    return header


def _base(url: str) -> str:
    if "?" in url or "#" in url:
        raise ValueError("must have no query or fragment, since a payload's path is added to it")
    return url


def _username(name: str) -> str:
    if not name or ":" in name or not name.isprintable():
        raise ValueError("must be one line, with no colon")
    return name


class Api(DeclaredProof):
    label: ClassVar[str] = "Any HTTP API"
    payload_kind: ClassVar[str] = "api"

    base_url: Annotated[Url, AfterValidator(_base)] | None = Field(
        None, description="A payload's path is added to this."
    )
    base_url_env: Variable | None = Field(
        None, description="In place of base_url, if the address is secret."
    )
    allowed: list[routes.Route] = Field(
        min_length=1,
        description="What callers may ask for, such as PUT /orders/*. * is one path segment.",
        json_schema_extra=ONE_A_LINE,
    )
    encoding: Encoding = Field("json", description="How a payload's body is sent.")
    pass_headers: list[Annotated[HeaderName, AfterValidator(_passable)]] = Field(
        [], description="The only headers that a payload may set."
    )
    recipient_at: Pointer | None = Field(
        None, description="Where a payload names its recipient, such as /body/To."
    )
    username: Annotated[str, AfterValidator(_username)] | None = Field(
        None, description="For Basic sign-in."
    )
    password_env: Variable | None = Field(None, description="Holds the password for Basic sign-in.")
    oauth: OAuth | None = Field(
        None,
        description="For client credentials: token_url, client_id and client_secret_env. "
        "Optional: scope, audience, and credentials_in (header or body).",
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.base_url) == bool(self.base_url_env):
            raise ValueError("needs base_url, or base_url_env in its place")
        if bool(self.username) != bool(self.password_env):
            raise ValueError("needs username and password_env together")
        own = {_folded(name) for name in (*self.headers, *self.secret_headers)}
        if sum(map(bool, (self.oauth, self.username, "authorization" in own))) > 1:
            raise ValueError("takes only one of oauth, username and an Authorization header")
        for name in self.pass_headers:
            if _folded(name) in own:
                raise ValueError(f"cannot have {name} in pass_headers, since the channel sets it")
        return self

    # What a payload may ask for.

    @property
    def _limits(self) -> Limits:
        return Limits(self._routes, self.pass_headers, self.encoding)

    @property
    def _routes(self) -> list[str]:
        """GitLab names a project or a group by its path, and never decodes that before routing."""
        prefix = "" if self._base_path.endswith("/api/v4") else "/api/v4"
        return [
            re.sub(rf"( {prefix}/(projects|groups))/\*(?!\*)", r"\1/**", route)
            for route in self.allowed
        ]

    @property
    def _base_path(self) -> str:
        return urlsplit(self.base_url or "").path.rstrip("/")

    def allows(self, method: str, path: str) -> bool:
        """`path` is percent-encoded, and has no query."""
        return routes.allows(self._routes, method, path)

    def path_for(self, method: str, asked: str) -> str:
        """What an SDK meant. It may repeat the end of `base_url`, and its %2F arrives as /."""
        steps = self._base_path.split("/")
        prefixes = ["", *("/" + "/".join(steps[n:]) for n in range(1, len(steps)))]
        for prefix in (each for each in prefixes if asked.startswith(f"{each}/")):
            path = routes.with_slashes_encoded(self._routes, method, asked.removeprefix(prefix))
            if self.allows(method, path):
                return path
        return asked

    def passed(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Those among a caller's headers that a payload may set, spelled as the channel does."""
        names = {name.lower(): name for name in self.pass_headers}
        return {names[n.lower()]: value for n, value in headers.items() if n.lower() in names}

    def payload_schema(self) -> dict[str, Any]:
        return api_request.schema(self._limits)

    def check_payload(self, body: bytes) -> list[str]:
        ApiRequest.read(body, self._limits)
        if not self.recipient_at:
            return []
        named = documents.at(form_bodies.with_parsed_body(documents.load(body)), self.recipient_at)
        return [
            each[:320]
            for each in (named if isinstance(named, list) else [named])
            if isinstance(each, str)
        ][:100]

    def likeness(self, payload: Any) -> Likeness:
        opened = form_bodies.with_parsed_body(payload)
        return Likeness(
            None if opened is payload else opened,
            is_idempotent=payload["method"] in routes.IDEMPOTENT,
        )

    def kind_of(self, payload: Any) -> str | None:
        asked = (payload["method"], payload["path"])
        return next((route for route in self._routes if routes.allows([route], *asked)), None)

    def gist(self, payload: Any) -> Gist:
        return Gist(request=f"{payload['method']} {payload['path']}")

    # Making requests.

    def send(self, call: Call) -> Verdict:
        try:
            asked = ApiRequest.read(call.body, self._limits)
        except ValidationError as error:
            # Only the field is named, since people who may not read a payload read this.
            field = next(iter(error.errors()[0]["loc"]), "payload")
            why = f"Nothing was sent: the channel's settings no longer allow its {field}."
            return Verdict.refused(Stage.NOT_STARTED, error=why)
        try:
            token = self._token(call.deadline)
        except NoToken as failure:
            return Verdict.refused(
                failure.stage,
                temporary=True,
                error=f"Nothing was sent: {failure}.",
                retry_after_seconds=failure.retry_after_seconds,
            )
        # The key is sent even with no guarantee: it lets a person find the request in the logs.
        own = {
            **call.trace_headers,
            "Onceward-Intent-Id": str(call.intent_id),
            call.key_header or "Idempotency-Key": call.key_value,
        }

        def judge(response: web.Response) -> Verdict:
            # The secrets that a result is scrubbed of were listed before this token was fetched.
            response = response.without([f"Bearer {token}", token] if token else [])
            if token and response.status == 401:
                self._drop(token)
                return response.refused("(the next attempt takes a new token)", temporary=True)
            return self._judge(response, call)

        return web.send(self._compose(asked, token, own), call.deadline, judge)

    def fetch(
        self, path: str, query: str, headers: Mapping[str, str], deadline: Deadline
    ) -> web.Response:
        """An allowed GET, which is not recorded. Its reply is fit to pass on to the caller.

        Headers outside `pass_headers` are left out. Raises `ValidationError` as `check_payload`
        does, `NotConfigured`, or `web.NoAnswer`.
        """
        payload = {"method": "GET", "path": path, "query": query, "headers": self.passed(headers)}
        asked = ApiRequest.model_validate(payload, context=self._limits)
        # An expired token is ours to replace. To the caller, a 401 would blame its own.
        for _ in range(2):
            token = self._token(deadline)
            response = web.exchange(self._compose(asked, token, {}), deadline)
            if not (token and response.status == 401):
                break
            self._drop(token)
        return response.redacted([*self.redactions(), token])

    def look_up(self, query: Query, reader: Reader) -> Found:
        try:
            token = self._token(Deadline.after(reader.timeout_seconds))
        except NoToken as failure:
            raise LookUpFailed(f"Nothing was asked: {failure}.") from None
        try:
            return self._ask_status_url(query, reader, self._signed_in(token))
        except LookUpFailed as failure:
            if str(failure).endswith(" 401."):
                self._drop(token)
            raise

    def check(self, deadline: Deadline) -> list[Check]:
        checks = super().check(deadline)
        if self.oauth:
            try:
                self._token(deadline)
            except NoToken as failure:
                return [*checks, Check("failed", f"Signing in failed: {failure}.")]
            checks.append(Check("ok", "token_url gives a token for these credentials."))
        return checks

    def _compose(self, asked: ApiRequest, token: str, own: dict[str, str]) -> web.Request:
        usual = {} if asked.body is None else {"Content-Type": _CONTENT_TYPES[self.encoding]}
        exact = {"Content-Type": asked.content_type} if asked.content_type else {}
        # Of two headers that a server could take for one, the later is sent.
        groups = (asked.headers or {}, usual, self._signed_in(token), exact, own)
        headers = {_folded(name): (name, v) for group in groups for name, v in group.items()}
        url = self.full_url().rstrip("/") + asked.target
        body = asked.content(self.encoding)
        return web.Request(
            asked.method, url, dict(headers.values()), body, self.ca_file, self.proxy
        )

    # The address and the credentials.

    def url_or_variable(self) -> tuple[str | None, str | None]:
        return self.base_url, self.base_url_env

    def full_url(self) -> str:
        try:
            return _base(super().full_url())
        except ValueError as error:
            raise BadSecret(self.base_url_env or "", str(error)) from None

    def _token(self, deadline: Deadline) -> str:
        return self.oauth.tokens(self.ca_file, self.proxy).get(deadline) if self.oauth else ""

    def _drop(self, token: str) -> None:
        if self.oauth:
            self.oauth.tokens(self.ca_file, self.proxy).drop(token)

    def _basic(self) -> str:
        return basic(self.username or "", secret(self.password_env)) if self.password_env else ""

    def _signed_in(self, token: str) -> dict[str, str]:
        headers = self.configured_headers()
        if token or self.username:
            headers["Authorization"] = f"Bearer {token}" if token else f"Basic {self._basic()}"
        return headers

    def secret_names(self) -> dict[str, str]:
        nested = {"oauth.client_secret_env": self.oauth.client_secret_env} if self.oauth else {}
        return {**super().secret_names(), **nested}

    def redactions(self) -> list[str]:
        tokens = self.oauth.tokens(self.ca_file, self.proxy).recent.copy() if self.oauth else ()
        return [*super().redactions(), *filter(None, [self._basic(), *tokens])]

    def account_settings(self) -> object:
        # Under another encoding, a replay would not be the same request.
        client = self.oauth and (
            self.oauth.token_url,
            self.oauth.client_id,
            self.oauth.scope,
            self.oauth.audience,
        )
        return super().account_settings(), self.encoding, self.username, client


PROVIDER = Api
