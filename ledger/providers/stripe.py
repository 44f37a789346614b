"""Stripe's v1 API."""

import hmac
import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, ClassVar
from urllib.parse import urlencode

from pydantic import Field, ValidationError

from ledger.formats import documents
from ledger.formats.money import Amount
from ledger.providers.kit import keys, records
from ledger.providers.kit.checks import Check
from ledger.providers.kit.events import (
    Delivery,
    Inbound,
    ProviderEvent,
    require_fresh,
    require_match,
)
from ledger.providers.kit.fields import HeaderValue
from ledger.providers.kit.foreign_json import dig, moment, text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.hosted import KeyedApi, segment
from ledger.providers.kit.provider import Call, Gist, Likeness
from ledger.providers.kit.records import TAG, Found, Listed, Match, Query, Reader
from ledger.providers.kit.stripe import amounts
from ledger.providers.kit.stripe.form_encoding import flatten
from ledger.providers.kit.stripe.operation import Operation, Path, moved_no_money, pattern
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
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
_UNFINISHED = {
    "pending": "It is not complete yet.",
    "processing": "It is not complete yet.",
    "requires_action": "Somebody has a step to take before any money moves.",
    "requires_capture": "The money is held until it is captured.",
    "requires_confirmation": "No money moves until it is confirmed.",
    "requires_payment_method": "No money moves until it has a payment method.",
    "incomplete": "Its first payment has not succeeded. Unless it is paid, it ends in 23 hours.",
    "past_due": "Its latest invoice has not been paid.",
    "unpaid": "Its latest invoice has not been paid.",
}
_LISTED = ("refunds", "payment_intents", "charges", "transfers", "payouts")
_FAILURE_EVENTS = (
    *("refund.failed", "charge.refund.updated", "charge.failed", "payment_intent.payment_failed"),
    *("payment_intent.canceled", "payout.failed", "payout.canceled"),
)
_UPDATE_WAITS = "The change does not apply until its invoice is paid."


class Stripe(KeyedApi):
    label: ClassVar[str] = "Stripe"
    payload_kind: ClassVar[str] = "stripe"
    default_url: ClassVar[str] = "https://api.stripe.com"
    check_path: ClassVar[str] = "/v1/events?limit=1"
    look_ups_per_second: ClassVar[float] = 10
    amount_at: ClassVar[str] = "/params/amount"
    documented: ClassVar[Guarantee] = Guarantee(
        key_header="Idempotency-Key",
        retention=timedelta(hours=24),
        concurrent_safe=True,
        stores_refusals=True,
        look_up_lag=timedelta(minutes=1),
        key=Fact("Sent in the Idempotency-Key header, and kept for at least 24 hours.", KEYS),
        scope=Fact("The account.", ERRORS),
        matching=Fact("The same key with other parameters is an idempotency_error.", KEYS),
        concurrency=Fact("A second request while the first runs is a conflict, and not run.", KEYS),
        replayed_replies=Fact(
            "The first reply is replayed, even a refusal, or a 500, which stays unknown.", ERRORS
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

    def gist(self, payload: Any) -> Gist:
        asked = Operation.read(documents.dump(payload))
        return Gist(amount=amounts.stated(asked.params), request=f"POST {asked.path}")

    def amount_of(self, thing: Any) -> Amount | None:
        return amounts.stated(thing)

    def kind_of(self, payload: Any) -> str | None:
        return Operation.read(documents.dump(payload)).kind

    def likeness(self, payload: Any) -> Likeness:
        return Likeness(identifies=not Operation.read(documents.dump(payload)).is_anonymous)

    def payload_schema(self) -> dict[str, Any]:
        path = {
            "description": f"One of {', '.join(self.allowed_paths)}. * is one id.",
            "type": "string",
            "pattern": f"^(?:{pattern(self.allowed_paths)})$",
            "maxLength": 500,
        }
        params = {
            "description": "The request's parameters, as Stripe names them.",
            "type": "object",
        }
        return {
            "type": "object",
            "additionalProperties": False,
            "required": ["path"],
            "properties": {"path": path, "params": params},
        }

    def allows(self, method: str, path: str) -> bool:
        """A POST to an allowed path, or a GET of one or of one object under it."""
        under = [f"{allowed}/*" for allowed in self.allowed_paths]
        paths = {"POST": self.allowed_paths, "GET": [*self.allowed_paths, *under]}.get(method, [])
        return len(path) <= 500 and re.fullmatch(pattern(paths), path) is not None

    def is_for_its_account(self, headers: Mapping[str, str]) -> bool:
        """Leaving a caller's choice out in silence would act on another account than it named."""
        naming = ("stripe-account", "stripe-context")
        return all(v == self.connected_account for n, v in headers.items() if n.lower() in naming)

    def fetch(
        self, path: str, query: str, headers: Mapping[str, str], deadline: Deadline
    ) -> web.Response:
        """A caller's GET, made with the channel's key. Only its Stripe-Version is passed on.

        Raises ValueError if it is not allowed, and otherwise NotConfigured or `web.NoAnswer`.
        """
        given = {name.lower(): value for name, value in headers.items()}
        version = self.api_version or given.get("stripe-version", "")
        if not self.allows("GET", path):
            raise ValueError("The path is not one of this channel's allowed_paths, or under one.")
        if not re.fullmatch(r'[!"$-~]*', query) or not re.fullmatch(r"[ -~]*", version):
            raise ValueError("The query must be percent-encoded, and Stripe-Version plain ASCII.")
        if not self.is_for_its_account(headers):
            raise ValueError("The request names an account that is not this channel's.")
        own = {"Stripe-Version": version} if version else {}
        target = f"{path}?{query}" if query else path
        return web.exchange(self.request("GET", target, None, own), deadline)

    def send(self, call: Call) -> Verdict:
        try:
            self.check_payload(call.body)
        except ValidationError:
            return Verdict.refused(Stage.NOT_STARTED, error="Its path is no longer allowed.")
        return super().send(call)

    def compose(self, call: Call) -> web.Request:
        operation = Operation.read(call.body)
        pairs = list(flatten(operation.params))
        if operation.takes_tag:
            pairs.append((f"metadata[{TAG}]", str(call.intent_id)))
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Idempotency-Key": call.provider_key,
        }
        return self.request("POST", operation.path, urlencode(pairs, safe="[]").encode(), headers)

    def judge(self, response: web.Response, call: Call) -> Verdict:
        reply = response.json()
        if response.is_success and "object" in reply:
            return _judge_object(response, reply, Operation.read(call.body))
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
        failed: set[str] = set()
        ways = {
            "Stripe, by id": self._by_id(operation, query, reader),
            "Stripe's events": self._by_key(query, reader),
            "Stripe's search": self._by_search(operation, query, reader),
        }
        for source, candidates in ways.items():
            things, failure = records.so_far(candidates)
            doubt = doubt or failure
            # An older event still shows a refund as it was before it failed.
            failed |= {text(thing, "id") for thing in things if operation.has_failed(thing)}
            standing = [thing for thing in things if text(thing, "id") not in failed]
            if shown := [thing for thing in standing if operation.is_shown_by(thing)]:
                return Found(source, [Match.of(thing.get("id"), thing) for thing in shown])
            if things:
                doubt = f"Stripe has {text(things[0], 'id')} for it, which does not show success."
                if query.provider_key != query.intent_id:
                    doubt += " It may be from an earlier attempt, which was refused."
        return Found("Stripe's records", doubt=doubt)

    def _by_id(self, operation: Operation, query: Query, reader: Reader) -> Iterator[Any]:
        for known in query.provider_ids if operation.takes_tag else ():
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

    @property
    def listed_kinds(self) -> list[str]:
        return [kind for kind in _LISTED if self.allows("POST", f"/v1/{kind}")]

    def list_records(self, reader: Reader) -> Iterator[Listed]:
        for kind in self.listed_kinds:
            for thing in self._list(kind, reader):
                # Each payment intent's charges would be listed beside it.
                if not (kind == "charges" and thing.get("payment_intent")):
                    yield _listed(thing)

    def list_later_failures(self, reader: Reader) -> Iterator[ProviderEvent]:
        types = dict(flatten({"types": list(_FAILURE_EVENTS)}))
        for event in map(_event, self._list("events", reader, **types)):
            made_at = moment(dig(event.record, "created"))
            if event.delivery and made_at and made_at < reader.since:
                yield event

    def _list(self, kind: str, reader: Reader, **filters: Any) -> Iterator[dict[str, Any]]:
        position = {**filters, "limit": 100, "created[gte]": int(reader.since.timestamp())}
        position["created[lte]"] = int(reader.until.timestamp())
        while True:
            things, page = reader.page(self.get(f"/v1/{kind}", position), "data")
            yield from things
            if not (things and page.get("has_more")):
                return
            position["starting_after"] = text(things[-1], "id")

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        parts = [
            part.strip().partition("=") for part in request.header("Stripe-Signature").split(",")
        ]
        timestamp = next((value for name, _, value in parts if name == "t"), "")
        signed = f"{timestamp}.".encode() + request.body
        expected = hmac.new(self.event_secret().encode(), signed, "sha256").hexdigest()
        require_match(expected, *(value for name, _, value in parts if name == "v1"))
        require_fresh(timestamp)
        return [_event(request.json())]

    def is_proof(self, event: ProviderEvent, intent_id: str, body: bytes) -> bool:
        # An object outlives a request, so its id alone does not show whose request this was.
        return (
            bool(body) and event.tag == intent_id and Operation.read(body).is_shown_by(event.record)
        )

    def is_undoing(self, event: ProviderEvent, body: bytes) -> bool:
        is_failure = bool(body) and event.delivery == Delivery.FAILED
        return is_failure and Operation.read(body).is_undone_by(event.record)


def _judge_object(response: web.Response, thing: dict[str, Any], operation: Operation) -> Verdict:
    """A 200 says that Stripe answered. The object's status says what came of it."""
    provider_id, status = text(thing, "id"), text(thing, "status")[:40]
    said = f"The {text(thing, 'object')[:40].replace('_', ' ')}'s status is {status}"
    if operation.has_failed(thing):
        reason = text(thing, "failure_reason") or text(thing, "failure_code")
        error = f"{said} ({reason[:80]})." if reason else f"{said}."
        return response.refused().but(provider_id=provider_id, error=error)
    if operation.is_in_doubt(thing):
        error = f"{said}, which does not show success."
        return response.unknown().but(provider_id=provider_id, error=error)
    unfinished = _UPDATE_WAITS if dig(thing, "pending_update") else _UNFINISHED.get(status)
    note = f"{said}. {unfinished}" if unfinished else ""
    return response.accepted(provider_id).but(error=note, amount=amounts.stated(thing))


def _event(event: Any) -> ProviderEvent:
    thing = dig(event, "data", "object")
    has_failed = text(event, "type").endswith("failed") or moved_no_money(thing)
    return ProviderEvent(
        id=text(event, "id"),
        kind=text(event, "type"),
        tag=_tag(event),
        provider_id=text(thing, "id"),
        proves_acceptance=True,
        record=thing,
        at=moment(dig(event, "created")),
        delivery=Delivery.FAILED if has_failed else None,
        reason=text(thing, "failure_reason") or text(thing, "failure_code"),
    )


def _listed(thing: dict[str, Any]) -> Listed:
    return Listed(
        provider_id=text(thing, "id"),
        at=moment(thing.get("created")),
        status=text(thing, "status"),
        amount=amounts.stated(thing),
        tag=text(thing, "metadata", TAG),
        customer=text(thing, "customer") or text(thing, "destination"),
        about=text(thing, "charge") or text(thing, "description"),
    )


def _tag(event: Any) -> str:
    """The request's key names the intent. Without one, the object may still bear the tag."""
    key = keys.intent_id_in(text(event, "request", "idempotency_key"))
    return key or text(event, "data", "object", "metadata", TAG)


PROVIDER = Stripe
