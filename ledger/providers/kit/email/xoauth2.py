"""An access token for a mail server, by OAuth's client credentials."""

import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlencode

from ledger.providers.kit.foreign_json import text
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline

# The share of a token's life in which it is used.
USED_FOR = 0.8


class NoToken(Exception):
    """Its message holds no secret."""


@dataclass(frozen=True)
class Client:
    token_url: str
    client_id: str
    client_secret: str = field(repr=False)
    scope: str
    proxy: str | None = None

    def token(self, deadline: Deadline) -> str:
        token, good_until = _tokens.get(self, ("", 0.0))
        if time.monotonic() >= good_until:
            token, _ = _tokens[self] = self._fetch(deadline)
        return token

    def forget(self) -> None:
        _tokens.pop(self, None)

    def _fetch(self, deadline: Deadline) -> tuple[str, float]:
        form = {
            "grant_type": "client_credentials",
            "client_id": self.client_id,
            "client_secret": self.client_secret,
            "scope": self.scope,
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        body = urlencode(form).encode()
        request = web.Request("POST", self.token_url, headers, body, proxy=self.proxy)
        asked_at = time.monotonic()
        try:
            response = web.exchange(request, deadline, limit=65_536)
        except web.NoAnswer as silence:
            raise NoToken(f"no access token came, because {silence}") from None
        reply = response.json()
        token, lasts = text(reply, "access_token"), text(reply, "expires_in")
        if response.status != 200 or not re.fullmatch(r"[!-~]+", token):
            named = re.fullmatch(r"[a-z_]{1,40}", text(reply, "error"))
            said = f"{response.status} {named[0] if named else 'with no token'}"
            raise NoToken(f"the token address answered {said}")
        seconds = int(lasts) if re.fullmatch(r"[0-9]{1,9}", lasts) else 0
        return token, asked_at + seconds * USED_FOR


_tokens: dict[Client, tuple[str, float]] = {}
