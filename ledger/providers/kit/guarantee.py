"""What a provider documents, as data that the gate reads and the console shows."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, StrictBool, model_serializer, model_validator

from ledger.formats import durations
from ledger.providers.kit.fields import HeaderName


class Terms(BaseModel):
    """The part of a guarantee that decides replays and keys. Each attempt keeps those in force."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    key_header: HeaderName | None = None
    key_retention: durations.Duration | None = None
    concurrent_safe: StrictBool = False
    # The IETF draft's form.
    quote_key: StrictBool = False
    # A refusal is replayed like any other reply, so only a new key can get another answer.
    stores_refusals: StrictBool = False

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: Any) -> Any:
        """Without later terms that are unset, so that older attempts' terms still compare equal."""
        later = ("quote_key", "stores_refusals")
        return {name: value for name, value in dump(self).items() if name not in later or value}

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for name in ("key_retention", "quote_key", "stores_refusals"):
            if getattr(self, name) not in (None, False) and not self.key_header:
                raise ValueError(f"{name} needs a key_header to carry the key")
        return self


@dataclass(frozen=True)
class Fact:
    words: str
    source: str = ""
    confirmed: bool = True


@dataclass(frozen=True)
class Guarantee:
    key_header: str | None = None
    retention: timedelta | None = None
    concurrent_safe: bool = False
    stores_refusals: bool = False
    # How long the provider's own records may lag behind a send.
    look_up_lag: timedelta = timedelta(0)

    key: Fact | None = None
    scope: Fact | None = None
    matching: Fact | None = None
    concurrency: Fact | None = None
    replayed_replies: Fact | None = None
    expiry: Fact | None = None
    look_ups: Fact | None = None
    events: Fact | None = None
    quote_key: bool = False

    @classmethod
    def declared(cls, terms: dict[str, Any] | None, **facts: Any) -> "Guarantee":
        """For an endpoint whose promise only the channel's configuration can state."""
        stated = Terms.model_validate(terms or {})
        source = "This channel's configuration"
        if stated.key_retention:
            facts["key"] = Fact(f"Sent in the {stated.key_header} header.", source)
            facts["concurrency"] = Fact(
                "Two requests at once under one key are "
                + ("safe." if stated.concurrent_safe else "not known to be safe."),
                source,
            )
        if stated.stores_refusals:
            facts["replayed_replies"] = Fact("The first reply is replayed, even a refusal.", source)
        facts |= {"quote_key": stated.quote_key, "stores_refusals": stated.stores_refusals}
        return cls(stated.key_header, stated.key_retention, stated.concurrent_safe, **facts)

    @cached_property
    def terms(self) -> Terms:
        """What the gate may rely on: an unconfirmed fact never authorises a resend."""
        has_key = self.key is not None and self.key.confirmed
        is_safe = self.concurrency is not None and self.concurrency.confirmed
        is_replayed = self.replayed_replies is not None and self.replayed_replies.confirmed
        return Terms(
            key_header=self.key_header,
            key_retention=self.retention if has_key else None,
            concurrent_safe=self.concurrent_safe and is_safe,
            quote_key=self.quote_key,
            stores_refusals=self.stores_refusals and is_replayed,
        )

    @property
    def summary(self) -> str:
        retention = self.terms.key_retention
        if retention is None:
            return (
                "This provider does not promise to recognise a repeat. "
                "If it took the first request, a second one is a duplicate."
            )
        return (
            f"This provider recognises a repeated key for {durations.in_words(retention)}. "
            "Within that time a replay cannot act twice."
        )

    @property
    def facts(self) -> list[tuple[str, Fact]]:
        labelled = {
            "Key": self.key,
            "Scope": self.scope,
            "Matching": self.matching,
            "Concurrent requests": self.concurrency,
            "Replayed replies": self.replayed_replies,
            "After expiry": self.expiry,
            "Look-ups": self.look_ups,
            "Events": self.events,
        }
        return [(label, fact) for label, fact in labelled.items() if fact]
