"""Recording submissions, and answering repeats from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

import orjson
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from uuid_utils.compat import uuid7

from ledger import db, history, receipts, roles, storms, waiting, wakeups
from ledger.actors import Actor
from ledger.errors import KeyReused, Refusal, TwinUnresolved
from ledger.models import Event, Intent, Suppression
from ledger.receipts import Receipt
from ledger.states import State
from ledger.submissions import Submission


@dataclass(frozen=True)
class Recorded:
    intent_id: UUID
    is_repeat: bool


def submit(submission: Submission, *, actor: Actor, wait: bool) -> tuple[Receipt, bool]:
    """Record one action. Returns its receipt, and whether it was a repeat."""
    roles.require_caller(actor, submission.channel.service_id)
    storms.admit([submission], actor)
    [recorded] = record([submission], actor=actor)
    if isinstance(recorded, KeyReused):
        storms.note_repeat(submission, UUID(recorded.facts["intent"]), actor)
    if isinstance(recorded, Refusal):
        raise recorded
    if recorded.is_repeat:
        storms.note_repeat(submission, recorded.intent_id, actor)
    if wait:
        receipt = waiting.outcome(recorded.intent_id, submission.channel)
    elif recorded.is_repeat:
        receipt = receipts.fetch(recorded.intent_id).receipt
    else:
        receipt = receipts.of_new(recorded.intent_id, submission.key, submission.channel.name)
    if recorded.is_repeat:
        suppression(submission, receipt, actor=actor).save()
    return receipt, recorded.is_repeat


def record(submissions: Sequence[Submission], *, actor: Actor) -> list[Recorded | Refusal]:
    """Record each submission unless its key is held. One refusal does not affect the others."""
    inserted = list(zip(submissions, _insert(submissions, actor), strict=True))
    holders = _holders([submission for submission, intent_id in inserted if not intent_id])
    outcomes: list[Recorded | Refusal] = []
    for submission, intent_id in inserted:
        try:
            outcomes.append(
                Recorded(intent_id, False) if intent_id else _repeat(submission, holders, actor)
            )
        except Refusal as refusal:
            outcomes.append(refusal)
    return outcomes


def suppression(submission: Submission, receipt: Receipt, *, actor: Actor) -> Suppression:
    repeat = submission.as_repeat(UUID(receipt["id"]), receipt["state"], actor)
    repeat.next_action, repeat.returned_sha256 = receipt["next_action"], receipts.digest(receipt)
    return repeat


def open_twins(service_id: int, twin_hash: str) -> QuerySet[Intent]:
    """Rows with an open case for the same reference, purpose and recipient."""
    twins = Intent.objects.filter(service_id=service_id, twin_hash=twin_hash, in_doubt=True)
    return twins.exclude(state=State.CLOSED) if twin_hash else twins.none()


def refuse_open_twin(service_id: int, twin_hash: str) -> None:
    if twin := open_twins(service_id, twin_hash).first():
        raise TwinUnresolved(
            f"Intent {twin.id} has the same reference, purpose and recipient, and may already "
            "have been accepted. Its case must be settled first.",
            intent=str(twin.id),
        )


def _insert(submissions: Sequence[Submission], actor: Actor) -> list[UUID | None]:
    ids = [uuid7() for _ in submissions]
    rows: list[dict[str, Any]] = [
        {
            **vars(submission),
            "channel": None,
            "search_terms": submission.search_terms,
            "id": ids[index],
            "position": len(ids) - index,
            "channel_id": submission.channel.id,
            "service_id": submission.channel.service_id,
        }
        for index, submission in enumerate(submissions)
    ]
    new = {r["id"] for r in db.run("record", rows=orjson.dumps(rows).decode(), caller=actor.name)}
    for channel_id in {row["channel_id"] for row in rows if row["id"] in new}:
        wakeups.after_commit(channel_id)
    return [intent_id if intent_id in new else None for intent_id in ids]


def _holders(submissions: Sequence[Submission]) -> dict[tuple[int, str], Intent]:
    channels, keys = {s.channel.id for s in submissions}, {s.key for s in submissions}
    holders = (
        Intent.objects.filter(channel__in=channels, key__in=keys, holds_key=True) if keys else ()
    )
    return {(holder.channel_id, holder.key): holder for holder in holders}


def _repeat(
    submission: Submission, holders: dict[tuple[int, str], Intent], actor: Actor
) -> Recorded:
    """Find out why a submission was not recorded. Each further round follows a lost race."""
    channel = submission.channel
    while True:
        holder = holders.get((channel.id, submission.key))
        if holder is None:
            refuse_open_twin(channel.service_id, submission.twin_hash)
        else:
            holder.channel = channel
            if not (holder.settled_at and _release_key(holder, actor)):
                _refuse_other_content(holder, submission, actor)
                return Recorded(holder.id, True)
        [intent_id] = _insert([submission], actor)
        if intent_id:
            return Recorded(intent_id, False)
        holders = _holders([submission])


def _release_key(holder: Intent, actor: Actor) -> bool:
    # Most repeats come soon, and need no look at the database's clock.
    if not holder.window_has_passed(timezone.now() + timedelta(hours=1)):
        return False
    with transaction.atomic():
        holder = Intent.objects.select_for_update(no_key=True).get(id=holder.id)
        if not holder.window_has_passed(db.now()):
            return False
        if Intent.objects.filter(id=holder.id, holds_key=True).update(holds_key=False):
            history.record(holder, Event.KEY_RELEASED, actor, "The duplicate window has passed.")
    return True


def _refuse_other_content(holder: Intent, submission: Submission, actor: Actor) -> None:
    if holder.fingerprint == submission.fingerprint:
        return
    submission.as_repeat(holder.id, KeyReused.code, actor).save()
    raise KeyReused(
        f"This key already names intent {holder.id}, whose payload, reference, purpose or "
        "recipient differs. Nothing was sent for this request.",
        intent=str(holder.id),
    )
