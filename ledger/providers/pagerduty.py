"""PagerDuty's Events API v2. The routing key joins the body only as it is sent."""

import json
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import secret
from ledger.providers.kit.fields import Url, Variable
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.provider import Call, Provider
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Verdict

MAX_SUMMARY = 1024
_DOCUMENTATION = "https://developer.pagerduty.com/docs/events-api-v2/trigger-events/"


class Details(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    summary: str = Field(min_length=1, max_length=MAX_SUMMARY)
    source: str = Field(min_length=1)
    severity: Literal["critical", "error", "warning", "info"]


class Event(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    event_action: Literal["trigger", "acknowledge", "resolve"]
    dedup_key: str = Field(min_length=1, max_length=255)
    payload: Details | None = None
    client: str = ""
    client_url: str = ""
    links: list[dict[str, str]] = Field([], fail_fast=True)

    @model_validator(mode="after")
    def _says_what_is_wrong(self) -> Self:
        if self.event_action == "trigger" and not self.payload:
            raise ValueError("a trigger needs a payload")
        return self


class PagerDuty(Provider):
    label: ClassVar[str] = "PagerDuty"
    payload_kind: ClassVar[str] = "pagerduty"
    documented: ClassVar[Guarantee] = Guarantee(
        matching=Fact(
            "Events with one dedup_key share an alert while it is open. After it is resolved, "
            "the same trigger opens another.",
            _DOCUMENTATION,
        )
    )

    routing_key_env: Variable = Field(description="Holds the integration key.")
    base_url: Url | None = Field(None, description="Another region's address, or a stand-in's.")

    def check_payload(self, body: bytes) -> list[str]:
        Event.model_validate_json(body)
        return []

    def payload_schema(self) -> dict[str, Any]:
        return Event.model_json_schema()

    def address(self) -> str:
        return (self.base_url or "https://events.pagerduty.com").rstrip("/")

    def send(self, call: Call) -> Verdict:
        event = {**json.loads(call.body), "routing_key": secret(self.routing_key_env)}
        return web.send(self._request(json.dumps(event).encode()), call.deadline, _judge)

    def check(self, deadline: Deadline) -> list[Check]:
        web.connect_only(self._request(b""), deadline)
        words = f"{self.address()} takes connections. Only a real event can test the key."
        return [Check("ok", words)]

    def _request(self, body: bytes) -> web.Request:
        url, headers = f"{self.address()}/v2/enqueue", {"Content-Type": "application/json"}
        return web.Request("POST", url, headers, body, proxy=self.proxy)


def _judge(response: web.Response) -> Verdict:
    if response.status == 202:
        return response.accepted()
    if response.status in (400, 429):
        return response.refused(temporary=response.status == 429)
    return response.unknown()


PROVIDER = PagerDuty
