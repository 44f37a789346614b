"""What a configuration may say."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from console.config import presets
from ledger import limits, providers
from ledger.formats import durations
from ledger.formats.durations import Duration
from ledger.providers.kit.email.addresses import Mailbox, parse_address
from ledger.providers.kit.fields import Url, Variable
from ledger.providers.kit.guarantee import Terms
from ledger.providers.kit.transport import proxies
from ledger.sending.dispatch import MAX_CONCURRENCY

FOREVER = "forever"
_NOT_COLUMNS = ("name", "service", "guarantee", "budget")


def _a_link(template: str) -> str:
    if template and not re.fullmatch(r"https?://[^\s{}/?#\x00]+([/?#][^\s\x00]*)?", template):
        raise ValueError("must be a link that starts with https:// and a host name")
    if unknown := set(re.findall(r"\{(\w*)\}", template)) - {"id", "recipient", "reference"}:
        raise ValueError(f"has {{{min(unknown)}}}. Use {{id}}, {{recipient}} or {{reference}}")
    return template


class Policy(NamedTuple):
    duplicate_window: timedelta | None
    review_within: timedelta


POLICIES = {
    "low": Policy(timedelta(hours=24), timedelta(hours=12)),
    "standard": Policy(timedelta(days=30), timedelta(hours=4)),
    "critical": Policy(None, timedelta(minutes=30)),
}


def _named(allowed: str, longest: int) -> AfterValidator:
    def check(name: str) -> str:
        usable = all(c.isascii() and (c.isalnum() or c in allowed) for c in name)
        if not (usable and name[:1].isalnum() and len(name) <= longest):
            raise ValueError(
                f"must start with a letter or digit, and have up to {longest} letters, digits "
                f"or any of {' '.join(allowed)}"
            )
        return name

    return AfterValidator(check)


def _between(shortest: str, longest: str) -> AfterValidator:
    def check(duration: timedelta) -> timedelta:
        if not durations.parse(shortest) <= duration <= durations.parse(longest):
            raise ValueError(f"must be from {shortest} to {longest}")
        return duration

    return AfterValidator(check)


def _window(text: Any) -> timedelta | str:
    if text != FOREVER and durations.parse(text) < timedelta(hours=24):
        raise ValueError(f'must be at least 24h, or "{FOREVER}"')
    return FOREVER if text == FOREVER else durations.parse(text)


def _or_forever(text: Any) -> timedelta | None:
    return None if text == FOREVER else durations.parse(text)


def _pointer(text: str) -> str:
    if not (re.fullmatch(r"(/([^/~]|~[01])+)+", text) and text.isprintable() and len(text) <= 200):
        raise ValueError("must be a JSON Pointer into the payload, such as /params/amount")
    return text


def _units(value: Any) -> Decimal:
    is_a_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if not (is_a_number and Decimal(str(value)).is_finite() and 0 <= value < limits.MOST_UNITS):
        raise ValueError("must be a number from 0, in the payload's own unit")
    # As the database gives it back, so that saving it again is no change.
    return Decimal(str(value)).quantize(Decimal("1e-9"))


def _currency(code: str) -> str:
    if not re.fullmatch(r"([A-Za-z]{3})?", code):
        raise ValueError("must be three letters, such as USD")
    return code.upper()


Units = Annotated[Decimal, BeforeValidator(_units)]
Pointer = Annotated[str, AfterValidator(_pointer)]
Name = Annotated[str, _named("._-", 64)]
Username = Annotated[str, _named("._-@+", 150)]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class PersonSpec(Spec):
    username: Username
    email: Annotated[str, Field(max_length=254)] = ""
    password_env: Variable | None = None
    admin: bool = False
    auditor: bool = False
    # Absent leaves it as it is, so that applying an old file does not let a leaver back in.
    active: bool | None = None

    @field_validator("email")
    @classmethod
    def _is_an_address(cls, email: str) -> str:
        return email and parse_address(email).mailbox


class RouteSpec(Spec):
    channel: Name
    format: Literal["email", "slack", "json", "pagerduty"] | None = None
    sender: Mailbox | None = Field(None, alias="from")
    to: list[Mailbox] = []


class CallbackSpec(Spec):
    url: Url
    secret_env: Variable


class ServiceSpec(Spec):
    name: Name
    support: list[Username] = []
    owners: list[Username]
    # Absent means all of its support staff and owners.
    readers: list[Username] | None = None
    content_retention: Annotated[timedelta | None, BeforeValidator(_or_forever)] = None
    record_retention: Literal["3y", "5y", "7y"] = "3y"
    # Absent leaves it as it is, so that applying an old file does not lift a hold.
    legal_hold: bool | None = None
    # Absent leaves it as it is, so that applying an old file does not bring it back.
    retired: bool | None = None
    callback: CallbackSpec | None = None
    alerts: Annotated[list[RouteSpec], Field(max_length=5)] = []
    alert_backlog: Annotated[int, Field(ge=1, le=10_000_000)] = 25
    alert_slow_after: Duration = timedelta(hours=4)


class BudgetSpec(Spec):
    amount: Units | None = None
    actions: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    per: Annotated[Duration, _between("1s", "366d")] = timedelta(hours=24)

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.amount is None and self.actions is None:
            raise ValueError("needs amount, actions or both")
        return self


class ChannelSpec(Spec):
    name: Name
    service: Name
    provider: str
    settings: dict[str, Any] = {}
    criticality: Literal["low", "standard", "critical"] = "standard"
    timeout: Annotated[Duration, _between("10ms", "15m")] = timedelta(seconds=10)
    lease: Annotated[Duration, _between("2s", "1h")] | None = None
    settle_time: Annotated[Duration, _between("0s", "30d")] = timedelta(minutes=5)
    review_within: Annotated[Duration, _between("0s", "365d")] | None = None
    duplicate_window: Annotated[timedelta | str, BeforeValidator(_window)] | None = None
    max_attempts: Annotated[int, Field(ge=1, le=1000)] = 8
    retry_delay: Annotated[Duration, _between("0s", "1d")] = timedelta(seconds=5)
    auto_replay: bool = False
    pause_after: Annotated[int, Field(ge=0, le=1_000_000)] = 5
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] = 16
    rate_limit: Annotated[float, Field(ge=0.001, le=100_000)] | None = None
    guarantee: Terms | None = None
    description: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")] = ""
    look_here: Annotated[str, Field(max_length=1000), AfterValidator(_a_link)] = ""
    key_from: Annotated[list[Pointer], Field(max_length=10)] = []
    repeat_within: Annotated[Duration, _between("1s", "3650d")] | None = None
    look_alikes: Literal["ask", "repeat", "send"] = "ask"
    amount_at: Pointer | None = None
    currency: Annotated[str, AfterValidator(_currency)] = ""
    approve_above: Units | None = None
    budget: BudgetSpec | None = None
    sole_sender: bool = False
    # Absent leaves it as it is, so that applying an old file does not lay content open.
    sensitive: bool | None = None
    proxy: Annotated[str, AfterValidator(proxies.check_setting)] | None = None
    # Absent means unless it is critical.
    reuse_connections: bool | None = None
    retired: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_its_preset(cls, given: Any) -> Any:
        return presets.expand(given)

    @field_validator("provider")
    @classmethod
    def _is_known(cls, name: str) -> str:
        providers.get(name)
        return name

    def columns(self) -> dict[str, Any]:
        """The channel's own fields, with every default filled in."""
        policy = POLICIES[self.criticality]
        window = self.duplicate_window or policy.duplicate_window
        own = {name: value for name, value in self if name not in _NOT_COLUMNS}
        for kept in ("sensitive", "retired"):
            if own[kept] is None:
                del own[kept]
        return {
            **own,
            **{
                f"budget_{name}": getattr(self.budget, name, None)
                for name in BudgetSpec.model_fields
            },
            "amount_at": self.amount_at or "",
            "lease": self.lease or max(timedelta(seconds=30), self.timeout + timedelta(seconds=20)),
            "review_within": (
                policy.review_within if self.review_within is None else self.review_within
            ),
            "duplicate_window": None if window == FOREVER else window,
            "declared_guarantee": self.guarantee and self.guarantee.model_dump(mode="json"),
        }


class Configuration(Spec):
    people: list[PersonSpec] = []
    services: list[ServiceSpec] = []
    channels: list[ChannelSpec] = []
