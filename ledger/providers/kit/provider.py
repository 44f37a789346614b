"""What every provider is: its settings as fields, and what it can do as methods."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict, ValidationError

from ledger.formats import urls
from ledger.formats.money import Amount
from ledger.providers.kit.checks import Check
from ledger.providers.kit.environment import secret
from ledger.providers.kit.events import Delivery, Inbound, ProviderEvent
from ledger.providers.kit.guarantee import Guarantee
from ledger.providers.kit.records import Found, Listed, Query, Reader
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict


@dataclass(frozen=True)
class Call:
    """Everything but the deadline, `will_retry` and `traceparent` is the same on every attempt."""

    intent_id: UUID
    provider_key: str
    key_header: str | None
    reference: str
    created_at: datetime
    body: bytes = field(repr=False)
    deadline: Deadline
    # Whether a temporary refusal is sure to be followed by another attempt.
    will_retry: bool = False
    quote_key: bool = False
    traceparent: str = ""

    @property
    def trace_headers(self) -> dict[str, str]:
        return {"traceparent": self.traceparent} if self.traceparent else {}

    @property
    def key_value(self) -> str:
        """The key as it stands in `key_header`."""
        return f'"{self.provider_key}"' if self.quote_key else self.provider_key


class Gist(NamedTuple):
    """What a payload says about itself, for people."""

    summary: str = ""
    amount: Amount | None = None
    # One that the caller chose.
    message_id: str = ""
    # Stands for a summary where the caller gave the action no name.
    request: str = ""


class Likeness(NamedTuple):
    """What the same content under another name says about a payload."""

    # What a look-alike shares with it, where that is not its `essence`.
    content: Any = None
    # False if two different actions can share that.
    is_certain: bool = True
    # False if any two callers could send it, so that only a name counts.
    identifies: bool = True
    # By its protocol, doing it twice is doing it once.
    is_idempotent: bool = False


def unsendable(field: str, why: str) -> ValidationError:
    """For `check_payload` to raise, when one of the payload's fields could never be sent."""
    context = {"error": ValueError(why)}
    return ValidationError.from_exception_data(
        "payload", [{"type": "value_error", "loc": (field,), "input": None, "ctx": context}]
    )


def not_sent(error: ValidationError) -> Verdict:
    """A channel's provider or settings can change while a row waits."""
    first = error.errors(include_input=False)[0]
    why = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    return Verdict.refused(Stage.NOT_STARTED, error=f"This channel cannot send it. {why}.")


class Provider(BaseModel, ABC):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    label: ClassVar[str]
    # A channel with rows can move only between providers of the same kind.
    payload_kind: ClassVar[str]
    # None: the endpoint is the user's own, and the channel declares what it promises.
    documented: ClassVar[Guarantee | None] = None

    look_ups_per_second: ClassVar[float] = 5
    # Where its payloads state an amount, in the unit that `amount_of` reads.
    amount_at: ClassVar[str] = ""

    _proxy: str | None = None

    @property
    def proxy(self) -> str | None:
        """The channel's own. None follows ONCEWARD_PROXY, and an empty one goes direct."""
        # As an attribute, pydantic would find it only after two failed look-ups, on every call.
        return (self.__pydantic_private__ or {}).get("_proxy")

    def behind(self, proxy: str | None) -> Self:
        copy = self.model_copy()
        copy._proxy = proxy
        return copy

    def guarantee(self, declared: dict[str, Any] | None) -> Guarantee:
        return self.documented or Guarantee.declared(declared)

    def check_payload(self, body: bytes) -> list[str]:
        """Raise if the payload could never be sent. Returns the recipients that it names."""
        return []

    def essence(self, payload: Any) -> Any:
        """What two payloads must share for one to be a repeat of the other."""
        return payload

    def likeness(self, payload: Any) -> Likeness:
        """Of a payload that `check_payload` has passed."""
        return Likeness()

    def gist(self, payload: Any) -> Gist:
        """Of a payload that `check_payload` has passed."""
        return Gist()

    def amount_of(self, thing: Any) -> Amount | None:
        """What one of the provider's objects, such as a reply, says was moved."""
        return None

    def kind_of(self, payload: Any) -> str | None:
        """What sort of record it makes. An export of one sort says nothing of another.

        None if it may make no record at all.
        """
        return ""

    def payload_schema(self) -> dict[str, Any]:
        """A JSON Schema that every payload it takes will fit. `check_payload` has the last word."""
        return {}

    @abstractmethod
    def send(self, call: Call) -> Verdict:
        """Make exactly one request, and say `refused` only with proof."""

    @abstractmethod
    def address(self) -> str:
        """Where requests go. Its path may be a credential, so people get `urls.host_only` of it."""

    @abstractmethod
    def check(self, deadline: Deadline) -> list[Check]:
        """Test the settings and credentials without causing any effect."""

    def message_id(self, call: Call) -> str:
        """The Message-ID that the recipient will see, where it is ours to choose."""
        return ""

    @property
    def has_look_up(self) -> bool:
        return False

    def look_up(self, query: Query, reader: Reader) -> Found:
        raise NotImplementedError

    @property
    def listed_kinds(self) -> list[str]:
        """The sorts of record, as `kind_of` names them, that `list_records` gives."""
        return []

    def list_records(self, reader: Reader) -> Iterator[Listed]:
        """All that the account made from `reader.since` until `reader.until`."""
        raise NotImplementedError

    def list_later_failures(self, reader: Reader) -> Iterator[ProviderEvent]:
        """What was made before `reader.since`, and failed in that period."""
        return iter(())

    @property
    def takes_events(self) -> bool:
        return False

    def parse_event(self, request: Inbound) -> list[ProviderEvent]:
        """Raise `Forged` unless the provider really sent this, just now."""
        raise NotImplementedError

    def is_proof(self, event: ProviderEvent, intent_id: str, body: bytes) -> bool:
        """Whether an event about an intent with this payload shows that it was accepted."""
        return event.proves_acceptance and event.delivery != Delivery.FAILED

    def is_undoing(self, event: ProviderEvent, body: bytes) -> bool:
        """Whether an event about an intent with this payload shows that it later failed."""
        return event.delivery == Delivery.FAILED

    def secret_names(self) -> dict[str, str]:
        """The environment variables that sending needs, by setting."""
        return {
            name: value for name, value in vars(self).items() if name.endswith("_env") and value
        }

    def secrets(self) -> list[str]:
        return [secret(variable) for variable in self.secret_names().values()]

    def redactions(self) -> list[str]:
        """What must not be stored if a reply quotes it. Raises as `secrets` does."""
        written = [value for name, value in vars(self).items() if name.endswith("url") and value]
        return [*self.secrets(), *(part for url in written for part in urls.credentials_in(url))]

    def account(self) -> str:
        """A fingerprint of whatever could choose the account, and so the scope of a key."""
        return _fingerprint(repr([self.account_settings(), self.secrets()]))

    def account_settings(self) -> object:
        return None


@lru_cache(maxsize=1024)
def _fingerprint(credentials: str) -> str:
    # Stretched and cut short, because support staff see it and a password may be weak.
    return hashlib.pbkdf2_hmac("sha256", credentials.encode(), b"onceward", 20_000).hex()[:12]
