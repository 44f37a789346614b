"""What a caller sent, checked, keyed and hashed. Nothing here touches the database."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, field_validator

from ledger import tracing
from ledger.actors import Actor
from ledger.errors import Invalid, InvalidKey, InvalidPayload, KeyRequired
from ledger.formats import documents, durations, search_text
from ledger.formats.money import Amount
from ledger.intake import keys
from ledger.models import Channel
from ledger.providers.kit.email.addresses import parse_address
from ledger.providers.kit.provider import Gist

MAX_KEY = 255
MAX_RECIPIENTS = 1000
MAX_SUMMARY = 200
# PostgreSQL holds a megabyte of them at most.
MAX_SEARCH_TERMS = 800
SHORTEST_REPEAT_WITHIN = timedelta(seconds=1)

Label = Annotated[str, Field(max_length=255)]
# Written out, since a submission's schema is set into others, where a reference would dangle.
_AMOUNT = WithJsonSchema({"anyOf": [Amount.model_json_schema(), {"type": "null"}]})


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
        None, strict=False, description="The id of a twin that this knowingly repeats."
    )
    repeat_within: timedelta | None = Field(
        None, description="How long after it settles the same key is still a repeat, such as 10m."
    )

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
    key: str
    body: str
    payload_sha256: str
    fingerprint: str
    twin_hash: str
    reference: str
    purpose: str
    recipient: str
    run_id: str
    expires_at: datetime | None
    follows: UUID | None = None
    # In place of the channel's duplicate window, for the row that holds its key now.
    repeat_within: timedelta | None = None
    summary: str = ""
    amount: str | None = None
    currency: str = ""
    gist_is_content: bool = False
    search_labels: str = ""
    search_content: str = ""
    # For Onceward's own message about one service, on a channel that may be another's.
    service_id: int | None = None
    traceparent: str = field(default_factory=tracing.callers_traceparent)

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

    @property
    def search_terms(self) -> list[str]:
        """What a person might type the start of. `search_labels` finds the rest by any part."""
        values = [self.reference, self.purpose, self.run_id, *self.recipient.split(", ")]
        words = re.split(r"[\s@/:#_-]+", f"{self.purpose} {self.run_id}")
        terms = dict.fromkeys(search_term(text) for text in (self.key, *values, *words))
        return [term for term in terms if term][:MAX_SEARCH_TERMS]


def search_term(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).casefold()[:MAX_KEY]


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
    body = documents.dump(sent.payload)
    try:
        own_recipients = channel.adapter.check_payload(body)
    except ValidationError as error:
        raise InvalidPayload.from_pydantic(error, within="payload") from None
    reference, purpose = (sent.reference or "").strip(), (sent.purpose or "").strip()
    recipients = normalise(sent.recipient or ()) or normalise(own_recipients)
    identity = _sha256(documents.dump([reference, purpose, recipients]))
    essence = channel.adapter.essence(sent.payload)
    content = _sha256(documents.dump([identity, essence], canonical=True))
    if channel.key_from:
        key = keys.from_values(sent.payload, channel.key_from)
        content = _sha256(documents.dump(essence, canonical=True))
    elif key is None and reference:
        key = f"v1:{identity}"
    elif key is None and (sent.repeat_within or channel.repeat_within):
        key = keys.from_content(content)
    elif key is None:
        raise KeyRequired(
            f"Send {key_field}, or a reference from which to make the key.", field=key_field
        )
    return Submission(
        channel=channel,
        key=check_key(key, key_field),
        body=body.decode(),
        payload_sha256=_sha256(body),
        fingerprint=content,
        twin_hash=identity if reference else "",
        reference=reference,
        purpose=purpose,
        recipient=", ".join(recipients),
        run_id=sent.run_id or "",
        expires_at=sent.expires_at,
        follows=sent.follows,
        repeat_within=_repeat_within(sent, channel, key),
        **_for_people(sent, channel, recipients, own_recipients),
    )


def _for_people(
    sent: SubmissionBody, channel: Channel, recipients: list[str], envelope: list[str]
) -> dict[str, Any]:
    """What the row is shown and found by. Nothing is taken from a sensitive payload."""
    own = Gist() if channel.sensitive else channel.adapter.gist(sent.payload)
    given = " ".join((sent.summary or "").split())
    summary = given or documents.storable(" ".join(own.summary.split()))[:MAX_SUMMARY]
    amount = sent.amount or own.amount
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


def _repeat_within(sent: SubmissionBody, channel: Channel, key: str) -> timedelta | None:
    window = channel.duplicate_window
    if sent.repeat_within and window and sent.repeat_within > window:
        problem = f"must be at most the channel's duplicate window, {durations.spell(window)}"
        raise Invalid.about("repeat_within", problem)
    # Where the caller cannot choose the key, it cannot shorten the key's life either.
    if channel.key_from:
        return None
    return sent.repeat_within or (channel.repeat_within if keys.is_from_content(key) else None)


def check_key(key: str, field: str) -> str:
    if not (key.strip() and len(key) <= MAX_KEY and key.isascii() and key.isprintable()):
        raise InvalidKey.about(
            field, f"must be 1 to {MAX_KEY} printable ASCII characters, not blank"
        )
    return key


def unquote_key(header: str) -> str:
    """The header is a quoted string in the IETF draft, and bare at most providers."""
    quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', header)
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else header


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


def listing(recipient: str) -> str:
    """A pattern for a stored list of recipients that holds this one."""
    return f"(^|, ){re.escape(recipient)}(,|$)"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
