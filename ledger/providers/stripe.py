"""Stripe's v1 API."""

import hmac
import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, ClassVar
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from ledger.providers.kit import records
from ledger.providers.kit.checks import Check
from ledger.providers.kit.events import Inbound, ProviderEvent, require_fresh, require_match
from ledger.providers.kit.fields import HeaderValue
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi, segment
from ledger.providers.kit.provider import Call
from ledger.providers.kit.records import TAG, Found, Match, Query, Reader
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Stage, Verdict

KEYS = "https://docs.stripe.com/api/idempotent_requests"
ERRORS = "https://docs.stripe.com/error-low-level"
SDK = "https://github.com/stripe/stripe-python"

_SEARCHABLE = {
    "charges",
    "customers",
    "invoices",
    "payment_intents",
    "prices",
    "products",
    "subscriptions",
}
_NOT_PAID = ("requires_payment_method", "requires_confirmation")

Path = Annotated[str, Field(pattern=r"^/v1(/([A-Za-z0-9_-]+|\*))+$", max_length=500)]


class Operation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Path
    params: dict[str, Any] = Field({}, repr=False)

    @classmethod
    def read(cls, body: bytes, allowed: list[str] | None = None) -> "Operation":
        # Numbers stay text, so that they reach Stripe digit for digit.
        document = json.loads(body, parse_int=str, parse_float=str)
        return cls.model_validate(document, context=allowed)

    @field_validator("path")
    @classmethod
    def _is_allowed(cls, path: str, info: ValidationInfo) -> str:
        patterns = [allowed.replace("*", "[^/]+") for allowed in info.context or ()]
        if "*" in path or not (
            info.context is None or any(re.fullmatch(p, path) for p in patterns)
        ):
            raise ValueError("is not one of this channel's allowed_paths")
        return path

    @field_validator("params")
    @classmethod
    def _leaves_room_for_the_tag(cls, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(params.get("metadata") or {}, dict):
            raise ValueError("metadata must be an object")
        if any(TAG in name for name, _ in _flatten(params)):
            raise ValueError(f"{TAG} is set by Onceward")
        return params

    @property
    def collection(self) -> str:
        """The kind of thing that the path acts on: `refunds`, `payment_intents`."""
        plurals = re.findall(r"/([a-z_]+s)(?=/|$)", self.path)
        return plurals[-1] if plurals else ""

    @property
    def creates(self) -> bool:
        return self.path.endswith(f"/{self.collection}")

    def is_shown_by(self, thing: Any) -> bool:
        """Whether an object that bears our tag or key is this operation's own, successful result.

        Stripe copies metadata to related objects, and makes objects for a declined card too.
        """
        kind, status = text(thing, "object").replace(".", "_"), text(thing, "status")
        if not (self.collection and f"{kind}s".endswith(self.collection)):
            return False
        tries_to_pay = not self.creates or str(self.params.get("confirm")).lower() == "true"
        has_not_paid = status in (*_NOT_PAID, "canceled") and not self.path.endswith("/cancel")
        if kind in ("payment_intent", "setup_intent") and tries_to_pay and has_not_paid:
            return False
        return not (kind == "charge" and status == "failed") and not self._is_unpaid(thing)

    def _is_unpaid(self, invoice: Any) -> bool:
        return self.path.endswith("/pay") and text(invoice, "status") != "paid"


class Stripe(KeyedApi):
    label: ClassVar[str] = "Stripe"
    payload_kind: ClassVar[str] = "stripe"
    default_url: ClassVar[str] = "https://api.stripe.com"
    check_path: ClassVar[str] = "/v1/events?limit=1"
    look_ups_per_second: ClassVar[float] = 10
    documented: ClassVar[Guarantee] = Guarantee(
        key_header="Idempotency-Key",
        retention=timedelta(hours=24),
        concurrent_safe=True,
        look_up_lag=timedelta(minutes=1),
        key=Fact("Sent in the Idempotency-Key header, and kept for at least 24 hours.", KEYS),
        scope=Fact("The account.", ERRORS),
        matching=Fact("The same key with other parameters is an idempotency_error.", KEYS),
        concurrency=Fact("A second request while the first runs is a conflict, and not run.", KEYS),
        replayed_replies=Fact(
            "The first reply is replayed, even a 500, which stays unknown.", ERRORS
        ),
        expiry=Fact("Once the key is forgotten, the same key acts again.", KEYS),
        look_ups=Fact("Events are scanned for the key. Search can lag by up to an hour.", SDK),
        events=Fact("Signed with HMAC-SHA256.", SDK),
    )

    allowed_paths: list[Path] = Field(
        ["/v1/refunds", "/v1/payment_intents"], description="What callers may ask for. * is one id."
    )
    api_version: HeaderValue | None = Field(None, description="Or else the account's default.")
    connected_account: HeaderValue | None = Field(None, description="For Stripe Connect.")

    def credentials(self) -> dict[str, str]:
        chosen = {"Stripe-Version": self.api_version, "Stripe-Account": self.connected_account}
        return {**super().credentials(), **{name: v for name, v in chosen.items() if v}}

    def account_settings(self) -> object:
        return self.connected_account

    def check_payload(self, body: bytes) -> list[str]:
        customer = text(Operation.read(body, self.allowed_paths).params, "customer")
        return [customer[:255]] if customer else []

    def send(self, call: Call) -> Verdict:
        try:
            self.check_payload(call.body)
        except ValidationError:
            return Verdict.refused(Stage.NOT_STARTED, error="Its path is no longer allowed.")
        return super().send(call)

    def compose(self, call: Call) -> web.Request:
        operation = Operation.read(call.body)
        pairs = list(_flatten(operation.params))
        # Only a new object takes a tag. Other requests are known by their key.
        if operation.creates:
            pairs.append((f"metadata[{TAG}]", str(call.intent_id)))
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Idempotency-Key": call.provider_key,
        }
        return self.request("POST", operation.path, urlencode(pairs, safe="[]").encode(), headers)

    def judge(self, response: web.Response, call: Call) -> Verdict:
        reply = response.json()
        if response.is_success and "object" in reply:
            return response.accepted(reply.get("id"))
        kind, code = text(reply, "error", "type"), text(reply, "error", "code")
        saw_the_key = kind == "idempotency_error" or code == "idempotency_key_in_use"
        is_its_own = kind and kind != "api_error" and not saw_the_key
        if is_its_own and response.status in (400, 401, 402, 403, 404, 429):
            return response.refused(code or kind, temporary=response.status == 429)
        provider_id = text(reply, "error", "payment_intent", "id")
        return response.unknown(code or kind).but(provider_id=provider_id)

    def judge_check(self, response: web.Response) -> Check:
        if response.status == 403 and "error" in response.json():
            return Check("warning", "Stripe knows the key, but look-ups need it to read events.")
        return super().judge_check(response)

    def look_up(self, query: Query, reader: Reader) -> Found:
        operation, doubt = Operation.read(query.body), ""
        ways = {
            "Stripe, by id": self._by_id(operation, query, reader),
            "Stripe's events": self._by_key(query, reader),
            "Stripe's search": self._by_search(operation, query, reader),
        }
        for source, candidates in ways.items():
            things, failure = records.so_far(candidates)
            doubt = doubt or failure
            if shown := [thing for thing in things if operation.is_shown_by(thing)]:
                return Found(source, [Match.of(thing.get("id"), thing) for thing in shown])
            if things:
                doubt = f"Stripe has {text(things[0], 'id')} for it, which does not show success."
        return Found("Stripe's records", doubt=doubt)

    def _by_id(self, operation: Operation, query: Query, reader: Reader) -> Iterator[Any]:
        for known in query.provider_ids if operation.creates else ():
            thing = reader.read(self.get(f"{operation.path}/{segment(known)}"), absent=(400, 404))
            if text(thing, "metadata", TAG) == query.intent_id:
                yield thing

    def _by_key(self, query: Query, reader: Reader) -> Iterator[Any]:
        position: dict[str, Any] = {"limit": 100, "created[gte]": int(reader.since.timestamp())}
        position["created[lte]"] = int(reader.until.timestamp())
        for _ in range(records.MAX_PAGES):
            events, page = reader.page(self.get("/v1/events", position), "data")
            yield from (dig(e, "data", "object") for e in events if _tag(e) == query.intent_id)
            if not (events and page.get("has_more")):
                return
            position = {**position, "starting_after": text(events[-1], "id")}
        raise records.too_many_pages()

    def _by_search(self, operation: Operation, query: Query, reader: Reader) -> Iterator[Any]:
        if operation.path == f"/v1/{operation.collection}" and operation.collection in _SEARCHABLE:
            search = {"query": f"metadata['{TAG}']:'{query.intent_id}'", "limit": 100}
            things, _ = reader.page(self.get(f"{operation.path}/search", search), "data")
            yield from (t for t in things if text(t, "metadata", TAG) == query.intent_id)

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        parts = [
            part.strip().partition("=") for part in request.header("Stripe-Signature").split(",")
        ]
        timestamp = next((value for name, _, value in parts if name == "t"), "")
        signed = f"{timestamp}.".encode() + request.body
        expected = hmac.new(self.event_secret().encode(), signed, "sha256").hexdigest()
        require_match(expected, *(value for name, _, value in parts if name == "v1"))
        require_fresh(timestamp)
        event = request.json()
        return [
            ProviderEvent(
                id=text(event, "id"),
                kind=text(event, "type"),
                tag=_tag(event),
                provider_id=text(event, "data", "object", "id"),
                proves_acceptance=True,
                record=dig(event, "data", "object"),
                at=moment(dig(event, "created")),
            )
        ]

    def is_proof(self, event: ProviderEvent, intent_id: str, body: bytes) -> bool:
        # An object outlives a request, so its id alone does not show whose request this was.
        return (
            bool(body) and event.tag == intent_id and Operation.read(body).is_shown_by(event.record)
        )


def _tag(event: Any) -> str:
    """The request's key is the intent's id. Without one, the object may still bear the tag."""
    key = text(event, "request", "idempotency_key")
    return key or text(event, "data", "object", "metadata", TAG)


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(item, f"{name}[{key}]" if name else str(key))
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else value


PROVIDER = Stripe
