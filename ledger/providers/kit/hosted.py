"""What the hosted providers share: an address, a key, and events."""

import json
from abc import abstractmethod
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from pydantic import Field, ValidationError

from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import NotConfigured, ascii_secret, secret
from ledger.providers.kit.fields import Url, Variable
from ledger.providers.kit.provider import Call, Provider, not_sent
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict


class Api(Provider):
    default_url: ClassVar[str]
    # A request that reads something harmless with the channel's credentials.
    check_path: ClassVar[str]

    base_url: Url | None = Field(None, description="Another region's address, or a stand-in's.")
    event_secret_env: Variable | None = Field(
        None, description="Holds what proves that an event is the provider's."
    )

    @abstractmethod
    def credentials(self) -> dict[str, str]:
        """The headers that every request carries."""

    @abstractmethod
    def compose(self, call: Call) -> web.Request: ...

    @abstractmethod
    def judge(self, response: web.Response, call: Call) -> Verdict:
        """An error proves a refusal only when it is in the provider's own words."""

    def send(self, call: Call) -> Verdict:
        try:
            request = self.compose(call)
        except ValidationError as error:
            return not_sent(error)
        except NotConfigured as error:
            return Verdict.refused(Stage.NOT_STARTED, temporary=True, error=str(error))
        return self.deliver(request, call)

    def deliver(self, request: web.Request, call: Call) -> Verdict:
        return web.send(request, call.deadline, lambda reply: self.judge(reply, call))

    def address(self) -> str:
        return (self.base_url or self.default_url).rstrip("/")

    def request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> web.Request:
        every = {"Accept": "application/json", **self.credentials(), **headers}
        return web.Request(method, self.address() + path, every, body, proxy=self.proxy)

    def get(self, path: str, query: dict[str, Any] | None = None) -> web.Request:
        return self.request("GET", path + (f"?{urlencode(query)}" if query else ""), None, {})

    def post(self, path: str, document: dict[str, Any], **headers: str) -> web.Request:
        body = json.dumps(document, ensure_ascii=False).encode()
        return self.request("POST", path, body, {"Content-Type": "application/json", **headers})

    def secret_names(self) -> dict[str, str]:
        names = super().secret_names()
        # Sending goes on without it, and a new one does not mean a new account.
        names.pop("event_secret_env", None)
        return names

    def secrets(self) -> list[str]:
        return [ascii_secret(variable) for variable in self.secret_names().values()]

    @property
    def has_look_up(self) -> bool:
        return True

    @property
    def takes_events(self) -> bool:
        return bool(self.event_secret_env)

    def event_secret(self) -> str:
        return secret(self.event_secret_env or "")

    def check(self, deadline: Deadline) -> list[Check]:
        checks = [self.judge_check(web.exchange(self.get(self.check_path), deadline))]
        if self.event_secret_env:
            self.event_secret()
        if not self.takes_events:
            checks.append(Check("warning", "Events are off, so none can settle a row."))
        return checks

    def judge_check(self, response: web.Response) -> Check:
        if response.status == 200 and response.json():
            return Check("ok", f"{self.label} accepts the credentials.")
        if response.status in (401, 403):
            return Check("failed", f"{self.label} refuses the credentials ({response.status}).")
        return Check("failed", f"The answer was {response.status}, and not what {self.label} says.")


class KeyedApi(Api):
    api_key_env: Variable = Field(description="Holds the API key.")

    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {secret(self.api_key_env)}"}


def segment(text: str) -> str:
    """Someone else's id, as exactly one part of a path."""
    return quote(text, safe="") if text.strip(".") else "-"


def without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
