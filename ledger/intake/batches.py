"""Recording many submissions in order, with a checkpoint that commits with them."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import orjson
from django.db import transaction
from django.db.models import Count

from ledger import db
from ledger.access import roles
from ledger.actors import Actor
from ledger.encryption import ciphertext
from ledger.errors import Invalid, InvalidKey, NotFound, Refusal
from ledger.formats import documents
from ledger.intake import names, receipts, recording, submissions
from ledger.intake.deduplication import repeat_limit
from ledger.intake.recording import Recorded
from ledger.intake.submissions import Submission
from ledger.models import Batch, Channel
from ledger.states import State

MAX_ITEMS = 1000


def add(
    key: str, items: Sequence[Any], *, service_id: int, actor: Actor, resume: bool = False
) -> list[Recorded | Refusal]:
    """One outcome for each item. A bad item is refused alone, and it is all safe to repeat.

    With `resume`, an item that the batch has sent is asked about once its key is free again.
    """
    roles.require_caller(actor, service_id)
    names.check_key(key, "batch key")
    if len(items) > MAX_ITEMS:
        raise Invalid.about("items", f"takes at most {MAX_ITEMS:,} in one call")
    channels = {
        c.name: c for c in Channel.objects.filter(service=service_id) if actor.may_use(c.id)
    }
    prepared = [_prepare(item, channels) for item in items]
    good = [submission for submission in prepared if isinstance(submission, Submission)]
    if len(good) == len(prepared):
        repeat_limit.admit(good, actor)
    with transaction.atomic():
        batches = Batch.objects.select_for_update(no_key=True)
        batch, _ = batches.get_or_create(
            service_id=service_id, key=key, defaults={"caller": actor.name}
        )
        answers = iter(_record(_resumed(good, batch) if resume else good, actor))
        outcomes = [next(answers) if isinstance(p, Submission) else p for p in prepared]
        rows: dict[str, dict[str, Any]] = {}
        alike: Counter[str] = Counter()
        for item, outcome in zip(items, outcomes, strict=True):
            row = _row(item, outcome, alike)
            if not rows.get(row["identity"], {}).get("intent_id"):
                rows[row["identity"]] = row
        db.run("batch_items", batch_id=batch.id, rows=orjson.dumps(list(rows.values())).decode())
    return outcomes


def states(batch: Batch) -> dict[str, int]:
    """How many of its recorded items are in each state."""
    return dict(batch.items.exclude(intent=None).values_list("intent__state").annotate(Count("id")))


def _prepare(item: Any, channels: Mapping[str, Channel]) -> Submission | Refusal:
    try:
        if not isinstance(item, dict):
            raise Invalid.about("item", "must be a JSON object")
        key = item.get("key")
        if not isinstance(key, str | None):
            raise InvalidKey.about("key", "must be a string")
        sent = submissions.read({name: value for name, value in item.items() if name != "key"})
        if sent.channel not in channels:
            raise NotFound.channel(sent.channel)
        roles.refuse_reserved(channels[sent.channel])
        return submissions.prepare(sent, channel=channels[sent.channel], key=key, key_field="key")
    except Refusal as refusal:
        return refusal


def _resumed(good: Sequence[Submission], batch: Batch) -> list[Submission]:
    wanted = [[_identity(s.channel.name, key) for key in sorted(s.possible_keys)] for s in good]
    items = batch.items.filter(identity__in=chain(*wanted), intent__state=State.ACCEPTED)
    sent = {item.identity.hex: item.intent for item in items.select_related("intent")}
    return [
        replace(submission, recorded_as=next(filter(None, map(sent.get, identities)), None))
        for submission, identities in zip(good, wanted, strict=True)
    ]


def _record(good: Sequence[Submission], actor: Actor) -> list[Recorded | Refusal]:
    outcomes, repeats = recording.record(good, actor=actor), []
    for submission, outcome in zip(good, outcomes, strict=True):
        if isinstance(outcome, Recorded) and outcome.is_repeat:
            outcome.receipt.update(receipts.readable(actor, outcome.receipt))
            repeats.append((submission, outcome, outcome.receipt))
    recording.log_repeats(repeats, actor=actor)
    return outcomes


def _row(item: Any, outcome: Recorded | Refusal, alike: Counter[str]) -> dict[str, Any]:
    """`alike` counts the refused items without a key that this call has had so far."""
    if isinstance(outcome, Recorded):
        channel, key = outcome.receipt["channel"], outcome.receipt["key"]
        row = {"intent_id": outcome.receipt["id"], "key": "", "code": "", "detail": ""}
    else:
        fields = item if isinstance(item, dict) else {}
        channel, key = (
            v if isinstance(v := fields.get(n), str) else "" for n in ("channel", "key")
        )
        detail = ciphertext.encrypt_text(outcome.message)
        row = {"key": documents.storable(key[:255]), "code": outcome.code, "detail": detail}
        if not key:
            # Known by its content and by how many like it came before, so a repeat adds nothing.
            digest = _digest(item)
            alike[digest] += 1
            channel = f"{digest} {alike[digest]}"
    return {**row, "identity": _identity(channel, key)}


def _identity(channel: str, key: str) -> str:
    return hashlib.sha256(ascii([channel, key]).encode()).hexdigest()[:32]


def _digest(item: Any) -> str:
    try:
        return hashlib.sha256(documents.dump(item, canonical=True)).hexdigest()
    except (TypeError, ValueError):
        return "unreadable"
