"""OAuth 2 client credentials (RFC 6749, section 4.4), with one token shared in a process.

It goes through `web`, so that the token request has the call's deadline and certificates too.
"""

import base64
import re
import threading
from collections import deque
from functools import lru_cache
from typing import Annotated, Literal
from urllib.parse import quote_plus, urlencode

from pydantic import BaseModel, ConfigDict, Field

from ledger.providers.kit.environment import secret
from ledger.providers.kit.fields import HeaderValue, TokenUrl, Variable, is_confidential
from ledger.providers.kit.foreign_json import text
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline, now
from ledger.providers.kit.verdict import Stage

UNSTATED_LIFETIME_SECONDS = 300.0
RENEW_EARLY_SECONDS = 60.0
MAX_REPLY_BYTES = 1024 * 1024

# Only these are repeated, since any other words of the server's could quote the secret.
_ERRORS = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)


class NoToken(web.NoAnswer):
    """Signing in failed, so the request that needed the token has not been made."""

    def __init__(self, why: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(Stage.SIGNING_IN, f"no OAuth token could be fetched, because {why}")
        self.retry_after_seconds = retry_after_seconds


class OAuth(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    token_url: TokenUrl
    client_id: Annotated[HeaderValue, Field(min_length=1)]
    client_secret_env: Variable
    scope: HeaderValue = ""
    audience: HeaderValue = ""
    credentials_in: Literal["header", "body"] = "header"

    def tokens(self, ca_file: str | None, proxy: str | None) -> "Tokens":
        return _tokens(self, secret(self.client_secret_env), ca_file, proxy)


class Tokens:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._fetching = threading.Lock()
        self._token, self._renew_at = "", 0.0
        self._refused = ""
        # A reply may quote a token that has been replaced since.
        self.recent: deque[str] = deque(maxlen=4)

    def get(self, deadline: Deadline) -> str:
        # Half the time is kept back: a request that starts late would end as a needless unknown.
        deadline = Deadline((now() + deadline.at) / 2)
        if not self._fetching.acquire(timeout=max(0.0, deadline.at - now())):
            raise NoToken("it timed out")
        try:
            if self._token == self._refused or now() >= self._renew_at:
                self._token, self._renew_at = self._fetch(deadline)
                self._refused = ""
                self.recent.append(self._token)
            return self._token
        finally:
            self._fetching.release()

    def drop(self, token: str) -> None:
        """A slow call's 401 says nothing about a newer token."""
        if token == self._token:
            self._refused = token

    def _fetch(self, deadline: Deadline) -> tuple[str, float]:
        if not is_confidential(self._request.url):
            raise NoToken("token_url is not https")
        asked_at = now()
        try:
            response = web.exchange(self._request, deadline, limit=MAX_REPLY_BYTES)
        except web.NoAnswer as silence:
            raise NoToken(str(silence)) from None
        grant = response.json()
        if not response.is_success:
            error = f" {grant['error']}" if text(grant, "error") in _ERRORS else ""
            why = f"token_url answered {response.status}{error}"
            raise NoToken(why, response.retry_after_seconds)
        token, kind = text(grant, "access_token"), text(grant, "token_type") or "bearer"
        if not re.fullmatch(r"[!-~]{1,16384}", token) or kind.lower() != "bearer":
            raise NoToken("token_url's answer held no bearer token")
        stated = re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", str(grant.get("expires_in")))
        lifetime = float(stated[0]) if stated else UNSTATED_LIFETIME_SECONDS
        return token, asked_at + lifetime - min(RENEW_EARLY_SECONDS, lifetime / 2)


def basic(username: str, password: str) -> str:
    """What follows `Basic` in an Authorization header."""
    return base64.b64encode(f"{username}:{password}".encode()).decode()


@lru_cache(maxsize=256)
def _tokens(client: OAuth, client_secret: str, ca_file: str | None, proxy: str | None) -> Tokens:
    form = {"grant_type": "client_credentials", "scope": client.scope, "audience": client.audience}
    headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"}
    if client.credentials_in == "body":
        form |= {"client_id": client.client_id, "client_secret": client_secret}
    else:
        credentials = basic(quote_plus(client.client_id), quote_plus(client_secret))
        headers["Authorization"] = f"Basic {credentials}"
    body = urlencode({name: value for name, value in form.items() if value}).encode()
    return Tokens(web.Request("POST", client.token_url, headers, body, ca_file, proxy))
