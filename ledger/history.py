"""Writing history entries, and reading all of a row's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from ledger import db
from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.encryption import ciphertext
from ledger.errors import Conflict, Invalid
from ledger.formats import documents
from ledger.models import Channel, Event, History, Intent
from ledger.models.history import ROUTINE, AnyEntry

MAX_REASON = 4000

Entry = dict[str, Any]

_first, *_others = (view.objects.filter(intent=param("id")) for view in ROUTINE)
_ROUTINE: Compiled[AnyEntry] = Compiled(_first.union(*_others, all=True))


def entry(intent: Intent, event: Event, actor: Actor, reason: str = "", **detail: Any) -> Entry:
    """For callers that `write` many at once."""
    return {
        "service_id": intent.service_id,
        "channel_id": intent.channel_id,
        "intent_id": intent.id,
        "version": intent.version,
        "event": event,
        "actor": actor.name,
        "reason": reason,
        "detail": detail | actor.credential,
    }


def write(entries: Iterable[Entry]) -> None:
    if rows := [row | {"reason": ciphertext.encrypt_text(row["reason"])} for row in entries]:
        db.run("history", rows=orjson.dumps(rows).decode())


def of(intent: Intent) -> list[AnyEntry]:
    """Its entries, oldest first, with the routine ones that `intent.history` lacks."""
    return with_routine(intent, intent.history.all())


def with_routine(intent: Intent, stored: Iterable[History]) -> list[AnyEntry]:
    return sorted([*stored, *_ROUTINE(id=intent.id)], key=lambda each: each.id)


def record(intent: Intent, event: Event, actor: Actor, reason: str = "", **detail: Any) -> None:
    write([entry(intent, event, actor, reason, **detail)])


def channel_entry(
    channel: Channel, event: Event, actor: Actor, reason: str, **detail: Any
) -> Entry:
    return {
        "service_id": channel.service_id,
        "channel_id": channel.id,
        "event": event,
        "actor": actor.name,
        "reason": reason,
        "detail": detail | actor.credential,
    }


def record_for_channel(
    channel: Channel, event: Event, actor: Actor, reason: str, **detail: Any
) -> None:
    write([channel_entry(channel, event, actor, reason, **detail)])


@contextmanager
def recording_refusal(intent: Intent, event: Event, actor: Actor, reason: str) -> Iterator[None]:
    """Goes around the transaction, so that the record of a refusal survives its rollback."""
    try:
        yield
    except Conflict as refusal:
        record(intent, event, actor, reason, code=refusal.code, refusal=refusal.message)
        raise


def validate_text(text: str, field: str = "reason", *, required: bool = True) -> str:
    """Validate a reason or note that a person typed."""
    documents.check_text(text, field)
    text = text.strip()
    if required and not text:
        raise Invalid.about(field, "is required")
    if len(text) > MAX_REASON:
        raise Invalid.about(field, f"is longer than {MAX_REASON} characters")
    return text
