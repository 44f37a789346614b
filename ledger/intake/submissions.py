"""What a caller sent, checked, keyed and hashed. Nothing here touches the database."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Annotated, Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, field_validator

from ledger import limits, tracing
from ledger.actors import Actor
from ledger.errors import Invalid, InvalidPayload, KeyRequired, Refusal
from ledger.formats import documents, durations, links, search_text
from ledger.formats.money import Amount
from ledger.intake import names
from ledger.intake.names import By, Name
from ledger.models import Channel, Intent, LookAlikes
from ledger.providers.kit.email.addresses import parse_address
from ledger.providers.kit.provider import Gist, Likeness

MAX_RECIPIENTS = 1000
MAX_SUMMARY = 200
# PostgreSQL holds a megabyte of them at most.
MAX_SEARCH_TERMS = 800
# Of hashes that are only compared with each other. With its length byte, one is 16 bytes in each
# version of a row and in its indexes.
COMPARED_HEX_DIGITS = 30
SHORTEST_REPEAT_WITHIN = timedelta(seconds=1)

Label = Annotated[str, Field(max_length=255)]
# Written out, since a submission's schema is set into others, where a reference would dangle.
_AMOUNT = WithJsonSchema({"anyOf": [Amount.model_json_schema(), {"type": "null"}]})
_NAME = WithJsonSchema({"anyOf": [names.SubmittedName.model_json_schema(), {"type": "null"}]})


class SubmissionBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    channel: Label
    payload: Any = Field(description="What the channel's provider takes.")
    reference: Label | None = Field(None, description="Your id for the order, quote or invoice.")
    purpose: Label | None = Field(None, description="What this action is for.")
    recipient: list[Annotated[str, Field(max_length=320)]] | None = Field(
        None,
        max_length=MAX_RECIPIENTS,
        description="One recipient or a list. An email's own recipients if absent.",
    )
    run_id: Label | None = Field(None, description="The agent run or job that is calling.")
    summary: str | None = Field(
        None, max_length=MAX_SUMMARY, description="For people. An email's subject if absent."
    )
    amount: Annotated[Amount | None, _AMOUNT] = Field(None, strict=False, description="For people.")
    expires_at: datetime | None = Field(None, description="When it is no longer worth sending.")
    follows: UUID | None = Field(
        None, strict=False, description="The id of a row that this knowingly repeats."
    )
    repeat_within: timedelta | None = Field(
        None, description="How long after it settles the same key is still a repeat, such as 10m."
    )
    name: Annotated[names.SubmittedName | None, _NAME] = Field(None, strict=False)
    may_differ: list[Annotated[str, Field(max_length=255, pattern=r"^(/[^/]+)+$")]] = Field(
        [], max_length=100, description="On a caller channel: pointers to fields not compared."
    )
    idempotent: bool = Field(False, description="On a caller channel: doing it twice is harmless.")

    @field_validator("repeat_within", mode="before", json_schema_input_type=str | None)
    @classmethod
    def _a_second_or_more(cls, value: Any) -> timedelta | None:
        if value is not None and durations.parse(value) < SHORTEST_REPEAT_WITHIN:
            raise ValueError("must be at least 1s")
        return None if value is None else durations.parse(value)

    @field_validator("recipient", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("expires_at", mode="before")
    @classmethod
    def _with_a_zone(cls, value: Any) -> datetime | None:
        if value is None or isinstance(value, datetime):
            return value
        try:
            moment = datetime.fromisoformat(value)
            if moment.tzinfo and 1970 <= moment.year < 9999:
                return moment.astimezone(UTC)
        except (TypeError, ValueError):
            pass
        raise ValueError("must be a time with its zone, such as 2027-01-31T14:30:00Z")


@dataclass(frozen=True)
class Submission:
    channel: Channel
    sent: SubmissionBody = field(repr=False)
    name: Name
    body: str = field(repr=False)
    payload_sha256: str
    fingerprint: str
    content_hash: str
    likeness: Likeness = field(repr=False)
    twin_hash: str
    reference: str
    purpose: str
    recipient: str
    run_id: str
    expires_at: datetime | None
    follows: UUID | None = None
    summary: str = ""
    amount: str | None = None
    currency: str = ""
    gist_is_content: bool = False
    units: Decimal | None = None
    search_labels: str = ""
    search_content: str = ""
    # For Onceward's own message about one service, on a channel that may be another's.
    service_id: int | None = None
    traceparent: str = field(default_factory=tracing.callers_traceparent)
    # Set if the caller expects the provider's reply and not a receipt: how long it waits for that.
    owed_for: timedelta | None = None
    # It may be the rest of a mail, for recipients that an earlier transaction left out.
    may_continue: bool = False
    # The accepted row that a resumed batch has for it, whose key may be free again.
    recorded_as: Intent | None = None
    # It, as named under each of its channel's earlier `key_from`.
    earlier_forms: tuple["Submission", ...] = field(default=(), repr=False)

    @property
    def key(self) -> str:
        return self.name.key

    @property
    def possible_keys(self) -> set[str]:
        """Each key that a row made by an earlier try of it could have."""
        forms = (self, *self.earlier_forms)
        return {key for form in forms for key in (form.key, form.name.longer_key) if key}

    @property
    def is_compared(self) -> bool:
        """Whether earlier rows with its content bear on it, though it has no twin."""
        by = self.name.by
        is_trusted = self.channel.look_alikes == LookAlikes.SEND and by != By.NOTHING
        is_own = by in (By.KEY, By.KEY_FROM, By.CALL)
        return self.likeness.identifies and not (is_own or is_trusted or self.twin_hash)

    def as_repeat(self, intent_id: UUID | str, outcome: str, actor: Actor) -> dict[str, Any]:
        """Columns for the suppression log."""
        return {
            "intent_id": intent_id,
            "service_id": self.channel.service_id,
            "channel_id": self.channel.id,
            "caller": actor.name,
            "run_id": self.run_id,
            "outcome": outcome,
        }

    def search_terms(self, key: str) -> list[str]:
        """What a person might type the start of. `search_labels` finds the rest by any part."""
        values = [self.reference, self.purpose, self.run_id, *self.recipient.split(", ")]
        # A label's first word is found as the start of the whole label.
        labels = (self.purpose, self.run_id)
        words = [word for label in labels for word in re.split(r"[\s@/:#_-]+", label)[1:]]
        # The index of keys finds one that is already spelled as a term.
        folded_key = "" if search_term(key) == key else key
        terms = dict.fromkeys(search_term(text) for text in (folded_key, *values, *words))
        return [term for term in terms if term][:MAX_SEARCH_TERMS]


def search_term(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()[: names.MAX_KEY]


def read(document: Any) -> SubmissionBody:
    if not isinstance(document, dict):
        raise Invalid.about("body", "must be a JSON object")
    for name, value in document.items():
        documents.check_text(name, name)
        documents.check(value, name)
    try:
        return SubmissionBody.model_validate(document)
    except ValidationError as error:
        raise Invalid.from_pydantic(error) from None


def prepare(
    sent: SubmissionBody, *, channel: Channel, key: str | None, key_field: str = "Idempotency-Key"
) -> Submission:
    _check_options(sent, channel)
    body, adapter = documents.dump(sent.payload), channel.adapter
    try:
        own_recipients = adapter.check_payload(body)
    except ValidationError as error:
        raise InvalidPayload.from_pydantic(error, within="payload") from None
    reference, purpose = (sent.reference or "").strip(), (sent.purpose or "").strip()
    recipients = normalise(sent.recipient or ()) or normalise(own_recipients)
    identity = _sha256(documents.dump([reference, purpose, recipients]))

    def digest(content: Any) -> str:
        labelled = content if channel.key_from else [identity, content]
        return _sha256(documents.dump(labelled, canonical=True))

    likeness = adapter.likeness(without_may_differ(sent, sent.payload))
    fingerprint = digest(adapter.essence(sent.payload))
    content_hash = fingerprint if likeness.content is None else digest(likeness.content)
    units = limits.units(channel, sent.payload) if channel.has_limits else None
    exact = content_hash if likeness.is_certain else fingerprint

    def name() -> Name:
        """The first line that applies."""
        by, value = (sent.name.by, sent.name.value) if sent.name else (None, None)
        if channel.key_from:
            return names.of_values(sent.payload, channel.key_from)
        if key is not None and by == "invented":
            return Name(By.INVENTED, names.check_key(key, key_field))
        if key is not None:
            return names.of_key(key, key_field)
        if by == "call":
            return names.of_call(
                adapter.essence(without_may_differ(sent, sent.payload)), content_hash
            )
        if by == "arguments":
            return names.of_arguments(value)
        if reference:
            return names.of_reference(identity)
        if by == "task" and value:
            is_mail = adapter.payload_kind == "email"
            outline = [recipients, adapter.gist(sent.payload).summary] if is_mail else content_hash
            return names.of_task(value, outline, exact)
        if by == "message_id" and str(value or "").strip("<> "):
            sender = normalise([str(documents.at(sent.payload, "/from"))])
            return names.of_message(value, [sender, recipients], exact)
        if by == "invented" and value is not None:
            return names.of_invented(value)
        if by or sent.repeat_within or channel.repeat_within:
            return names.of_nothing()
        raise KeyRequired(
            f"Send {key_field}, or a reference from which to make the key.", field=key_field
        )

    return Submission(
        channel=channel,
        sent=sent,
        name=name(),
        body=body.decode(),
        payload_sha256=_sha256(body),
        fingerprint=fingerprint[:COMPARED_HEX_DIGITS],
        content_hash=content_hash[:COMPARED_HEX_DIGITS],
        likeness=likeness._replace(
            content=None, is_idempotent=likeness.is_idempotent or sent.idempotent
        ),
        twin_hash=identity[:COMPARED_HEX_DIGITS] if reference else "",
        reference=reference,
        purpose=purpose,
        recipient=", ".join(recipients),
        run_id=sent.run_id or "",
        expires_at=sent.expires_at,
        follows=sent.follows,
        units=units,
        earlier_forms=tuple(_earlier_forms(sent, channel, key)),
        **_display_and_search_fields(
            sent, channel, recipients, own_recipients, limits.money(channel, units)
        ),
    )


def _earlier_forms(sent: SubmissionBody, channel: Channel, key: str | None) -> Iterator[Submission]:
    for pointers in channel.earlier_key_from:
        as_it_was = copy(channel)
        as_it_was.key_from, as_it_was.earlier_key_from = pointers, []
        # What would have been refused then has no row from then.
        with suppress(Refusal):
            yield prepare(sent, channel=as_it_was, key=key)


def without_may_differ(sent: SubmissionBody, payload: Any) -> Any:
    """The payload as it is compared: without the fields that the caller says may differ."""
    return reduce(documents.without, sent.may_differ, payload)


def _check_options(sent: SubmissionBody, channel: Channel) -> None:
    window = channel.duplicate_window
    if sent.repeat_within and window and sent.repeat_within > window:
        problem = f"must be at most the channel's duplicate window, {durations.spell(window)}"
        raise Invalid.about("repeat_within", problem)
    for option in ("may_differ", "idempotent"):
        if getattr(sent, option) and not channel.is_callers:
            raise Invalid.about(option, "is only for a `caller` channel")


def _display_and_search_fields(
    sent: SubmissionBody,
    channel: Channel,
    recipients: list[str],
    envelope: list[str],
    limited: Amount | None,
) -> dict[str, Any]:
    """What the row is shown and found by. Nothing is taken from a sensitive payload."""
    own = Gist() if channel.sensitive else channel.adapter.gist(sent.payload)
    given = " ".join((sent.summary or "").split())
    stated = links.hosts_only(own.summary) or (own.request if sent.name else "")
    summary = given or documents.storable(" ".join(stated.split()))[:MAX_SUMMARY]
    # Whoever approves it must not be shown the caller's word in place of what will be sent.
    amount = (None if channel.sensitive else limited) or sent.amount or own.amount
    is_content = (summary, amount) != (given, sent.amount)
    unlisted = [] if channel.sensitive else [a for a in envelope if a.lower() not in recipients]
    return {
        "summary": summary,
        "amount": amount and amount.value,
        "currency": amount.currency if amount else "",
        "gist_is_content": is_content,
        "search_labels": search_text.labels(
            sent.reference or "", recipients, "" if is_content else summary
        ),
        "search_content": search_text.content(
            documents.storable(own.message_id), unlisted, summary if is_content else ""
        ),
    }


def normalise(recipients: Iterable[str]) -> list[str]:
    normal = set()
    for recipient in recipients:
        recipient = unicodedata.normalize("NFC", recipient.strip())
        try:
            normal.add(parse_address(recipient).mailbox.lower())
        except ValueError:
            # Not an email address. Customer ids can differ by letter case alone.
            normal.add(recipient)
    return sorted(normal - {""})


def recipient_pattern(recipient: str) -> str:
    """A pattern for a stored list of recipients that holds this one."""
    return f"(^|, ){re.escape(recipient)}(,|$)"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
