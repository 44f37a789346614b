"""What a payload asks of Stripe, and which of Stripe's objects show that it was done."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from ledger.providers.kit.foreign_json import text
from ledger.providers.kit.records import TAG
from ledger.providers.kit.stripe import untagged
from ledger.providers.kit.stripe.form_encoding import flatten

_MOVES_MONEY = ("charge", "payout", "refund", "topup")
_REFUND_TAKEN = ("", "succeeded", "pending", "requires_action")
_NOT_PAID = ("requires_payment_method", "requires_confirmation")
# What can be made without moving money, or saying for whom.
_PREPARATIONS = re.compile(
    "/v1/(payment_intents|setup_intents|checkout/sessions|payment_links|customers|prices|products"
    "|coupons|accounts|tokens|identity/verification_sessions|terminal/connection_tokens)"
)
_NAMES_SOMEONE = re.compile(
    "customer(_account|_email)?|(receipt_)?email|phone|charge|payment_(intent|method(_data)?)"
    "|source|card|bank_account|confirmation_token"
)

Path = Annotated[str, Field(pattern=r"^/v1(/([A-Za-z0-9_-]+|\*))+$", max_length=500)]


def pattern(paths: Iterable[str]) -> str:
    """A regular expression for any of these paths, in which * is one id."""
    return "|".join(path.replace("*", "[A-Za-z0-9_-]+") for path in paths) or "(?!)"


_UNTAGGED = re.compile(pattern(untagged.PATHS))


def moved_no_money(thing: Any) -> bool:
    kind, status = text(thing, "object"), text(thing, "status")
    if kind == "subscription":
        return status == "incomplete_expired"
    return kind in _MOVES_MONEY and status in ("failed", "canceled")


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
        if "*" in path or not (info.context is None or re.fullmatch(pattern(info.context), path)):
            raise ValueError("is not one of this channel's allowed_paths")
        return path

    @field_validator("params")
    @classmethod
    def _leaves_room_for_the_tag(cls, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(params.get("metadata") or {}, dict):
            raise ValueError("metadata must be an object")
        if any(TAG in name for name, _ in flatten(params)):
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

    @property
    def is_anonymous(self) -> bool:
        """Whether it is what any two shoppers send: it moves no money, and names nobody."""
        names_someone = any(map(_NAMES_SOMEONE.fullmatch, self.params))
        return bool(_PREPARATIONS.fullmatch(self.path)) and not (names_someone or self._confirms)

    @property
    def kind(self) -> str | None:
        """A payment intent that nobody confirms makes no payment, and a capture no new one."""
        is_unconfirmed = self.collection == "payment_intents" and not self._confirms
        return self.collection if self.creates and not is_unconfirmed else None

    @property
    def takes_tag(self) -> bool:
        """Only a new object can. Other requests are known by their key."""
        return self.creates and not _UNTAGGED.fullmatch(self.path)

    def has_failed(self, thing: Any) -> bool:
        """Whether the object that this made says that no money moved, and that none will."""
        return self.creates and moved_no_money(thing)

    def is_undone_by(self, thing: Any) -> bool:
        """Whether this operation's own object, as a later event has it, shows that it failed."""
        is_its_own = f"{text(thing, 'object')}s" == self.collection
        return is_its_own and (self.has_failed(thing) or self.is_in_doubt(thing))

    def is_in_doubt(self, thing: Any) -> bool:
        """Whether a successful reply holds an object that does not show success."""
        kind, status = text(thing, "object"), text(thing, "status")
        if kind == "refund":
            return self.creates and status not in _REFUND_TAKEN
        confirms = self.path.endswith("/confirm") or self._confirms
        is_an_intent = kind in ("payment_intent", "setup_intent")
        return is_an_intent and confirms and status in ("requires_payment_method", "canceled")

    @property
    def _confirms(self) -> bool:
        return str(self.params.get("confirm")).lower() == "true"

    def is_shown_by(self, thing: Any) -> bool:
        """Whether an object that bears our tag or key is this operation's own, successful result.

        Stripe copies metadata to related objects, and makes objects for a declined card too.
        """
        kind, status = text(thing, "object").replace(".", "_"), text(thing, "status")
        if not (self.collection and f"{kind}s".endswith(self.collection)):
            return False
        if self.has_failed(thing) or self.is_in_doubt(thing):
            return False
        tries_to_pay = not self.creates or self._confirms
        has_not_paid = status in (*_NOT_PAID, "canceled") and not self.path.endswith("/cancel")
        if kind in ("payment_intent", "setup_intent") and tries_to_pay and has_not_paid:
            return False
        return not (kind == "charge" and status == "failed") and not self._is_unpaid(thing)

    def _is_unpaid(self, invoice: Any) -> bool:
        return self.path.endswith("/pay") and text(invoice, "status") != "paid"
