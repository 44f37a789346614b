"""Recording submissions, and answering repeats from the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NoReturn, Protocol, TypeVar
from uuid import UUID

import orjson
from django.db import connection, transaction
from django.utils import timezone
from uuid_utils.compat import uuid7

from ledger import db, history, twins
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid, KeyReused, Refusal
from ledger.formats import durations
from ledger.intake import keys, receipts, repeat_limit, retirement, waiting
from ledger.intake.group_commit import GroupCommit
from ledger.intake.receipts import Receipt
from ledger.intake.submissions import Submission
from ledger.models import Event, Intent, Suppression
from ledger.states import State
from ledger.workers import wakeups

# A larger payload is written by itself, so that it holds up nobody.
LARGEST_IN_A_GROUP = 64 * 1024

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Recorded:
    intent_id: UUID
    is_repeat: bool
    receipt: Receipt


class Commit(Protocol):
    """Runs `record` in a transaction. It may send a new row too, and give its later receipt."""

    def __call__(self, submission: Submission, record: Callable[[], Outcome]) -> Outcome: ...


_singles: GroupCommit[Submission, Recorded | Refusal] = GroupCommit()


def submit(
    submission: Submission, *, actor: Actor, wait: bool, commit: Commit | None = None
) -> tuple[Receipt, bool]:
    """Record one action. Returns its receipt, and whether it was a repeat."""
    check_caller(submission, actor)
    if commit:
        recorded = commit(submission, lambda: record_one(submission, actor))
    else:
        recorded = _record_in_a_group(submission, actor)
    return conclude(submission, recorded, actor=actor, wait=wait)


def check_caller(submission: Submission, actor: Actor) -> None:
    roles.require_caller(actor, submission.channel.service_id)
    roles.require_open(submission.channel)
    repeat_limit.admit([submission], actor)


def conclude(
    submission: Submission, recorded: Recorded | Refusal, *, actor: Actor, wait: bool
) -> tuple[Receipt, bool]:
    """After the commit: wake a worker for a new row, wait if asked, and log a repeat."""
    if isinstance(recorded, KeyReused):
        repeat_limit.note_repeat(submission, UUID(recorded.facts["intent"]), actor)
    if isinstance(recorded, Refusal):
        raise recorded
    if recorded.is_repeat:
        repeat_limit.note_repeat(submission, recorded.intent_id, actor)
    elif recorded.receipt["state"] == State.QUEUED:
        (wakeups.hurry if wait else wakeups.after_commit)(submission.channel.id)
    receipt = recorded.receipt
    if wait and receipt["state"] in (State.QUEUED, State.IN_FLIGHT):
        receipt = waiting.outcome(recorded.intent_id, submission.channel)
    receipt = receipts.readable(actor, receipt)
    if recorded.is_repeat:
        suppress([(submission, receipt)], actor=actor)
    return receipt, recorded.is_repeat


def record_one(submission: Submission, actor: Actor) -> Recorded | Refusal:
    """No worker is woken for it. It is taken to be new, and its key is read only if it is not."""
    is_retired = retirement.what_is_retired(submission.channel, actor)
    recorded = None if is_retired or _is_unusual(submission) else _insert([submission], actor)[0]
    return recorded or _admit([submission], actor)[0]


def repeat_of(submission: Submission, *, actor: Actor) -> Recorded | None:
    """The row that its key still names, if there is one. No row is made."""
    holder = _holders([submission]).get((submission.channel.id, submission.key))
    if holder is None:
        return None
    holder.channel = submission.channel
    if holder.settled_at and _why_free(holder, submission, db.now()):
        return None
    _refuse_other_content(holder, submission, actor)
    return Recorded(holder.id, True, receipts.of(holder))


def record(
    submissions: Sequence[Submission], *, actor: Actor, settles_a_row: bool = False
) -> list[Recorded | Refusal]:
    """Record each submission unless its key is held. One refusal does not affect the others.

    One that settles an open row is taken by a retired channel too.
    """
    outcomes = (_record if settles_a_row else _admit)(submissions, actor)
    for channel_id in {
        submission.channel.id
        for submission, outcome in zip(submissions, outcomes, strict=True)
        if isinstance(outcome, Recorded)
        and not (outcome.is_repeat or submission.channel.is_callers)
    }:
        wakeups.after_commit(channel_id)
    return outcomes


def suppress(repeats: Sequence[tuple[Submission, Receipt]], *, actor: Actor) -> None:
    """Log repeats, each with what it was answered."""
    rows = [
        {
            **submission.as_repeat(receipt["id"], receipt["state"], actor),
            "next_action": receipt["next_action"],
            "returned_sha256": receipts.digest(receipt),
        }
        for submission, receipt in repeats
    ]
    if rows:
        db.run("suppress", rows=orjson.dumps(rows).decode())


def _record_in_a_group(submission: Submission, actor: Actor) -> Recorded | Refusal:
    """Those that one caller sends to one channel at the same moment share a commit."""
    if connection.in_atomic_block or len(submission.body) > LARGEST_IN_A_GROUP:
        return record_one(submission, actor)
    kind = (submission.channel.id, actor.name, *actor.credential.values())
    return _singles.join(kind, submission, lambda all_of_them: _admit(all_of_them, actor))


def _admit(submissions: Sequence[Submission], actor: Actor) -> list[Recorded | Refusal]:
    """Every way in comes through here. A retired channel only answers repeats."""
    channels = {submission.channel for submission in submissions}
    retired = {each.id: retirement.what_is_retired(each, actor) for each in channels}
    recorded = iter(_record([s for s in submissions if not retired[s.channel.id]], actor))
    return [
        _only_a_repeat(s, what, actor) if (what := retired[s.channel.id]) else next(recorded)
        for s in submissions
    ]


def _only_a_repeat(submission: Submission, retired: str, actor: Actor) -> Recorded | Refusal:
    try:
        return repeat_of(submission, actor=actor) or retirement.refusal(retired)
    except KeyReused as refusal:
        return refusal


def _record(submissions: Sequence[Submission], actor: Actor) -> list[Recorded | Refusal]:
    # Among many, most are new. One that comes alone is as likely to be a repeat.
    holders = _holders([s for s in submissions if len(submissions) == 1 or _is_unusual(s)])
    # One that names a twin goes by itself, so that the name is checked.
    unheld = {
        number: s
        for number, s in enumerate(submissions)
        if (s.channel.id, s.key) not in holders and not s.follows
    }
    new = dict(zip(unheld, _insert(list(unheld.values()), actor), strict=True))
    holders |= _holders([unheld[n] for n, recorded in new.items() if not recorded])
    outcomes: list[Recorded | Refusal] = []
    for number, submission in enumerate(submissions):
        try:
            outcomes.append(new.get(number) or _repeat(submission, holders, actor))
        except Refusal as refusal:
            outcomes.append(refusal)
    return outcomes


def _is_unusual(submission: Submission) -> bool:
    """Whether its key is to be read before any attempt to insert it."""
    return bool(submission.follows) or len(submission.body) > LARGEST_IN_A_GROUP


def _insert(submissions: Sequence[Submission], actor: Actor) -> list[Recorded | None]:
    if not submissions:
        return []
    ids = [uuid7() for _ in submissions]
    rows: list[dict[str, Any]] = [
        {
            **vars(submission),
            "channel": None,
            "repeat_within": None,
            "is_sensitive": submission.channel.sensitive,
            "search_terms": submission.search_terms,
            "id": ids[index],
            "position": len(ids) - index,
            "channel_id": submission.channel.id,
            "service_id": submission.service_id or submission.channel.service_id,
        }
        for index, submission in enumerate(submissions)
    ]
    inserted = db.run(
        "record",
        size=len(rows),
        rows=orjson.dumps(rows).decode(),
        caller=actor.name,
        detail=orjson.dumps(actor.credential).decode(),
    )
    new = {row["id"] for row in inserted}
    return [
        Recorded(intent_id, False, receipts.of_new(intent_id, s.key, s.channel.name))
        if intent_id in new
        else None
        for intent_id, s in zip(ids, submissions, strict=True)
    ]


def _holders(submissions: Sequence[Submission]) -> dict[tuple[int, str], Intent]:
    """With only the columns that a repeat needs."""
    if not submissions:
        return {}
    wanted = orjson.dumps([{"channel_id": s.channel.id, "key": s.key} for s in submissions])
    rows = db.run("holders", size=len(submissions), wanted=wanted.decode())
    for row in rows:
        row["result"] = row["result"] and orjson.loads(row["result"])
    return {(row["channel_id"], row["key"]): Intent(**row) for row in rows}


def _repeat(
    submission: Submission, holders: dict[tuple[int, str], Intent], actor: Actor
) -> Recorded:
    """Find out why a submission was not recorded. Each further round follows a lost race."""
    channel = submission.channel
    while True:
        holder = holders.get((channel.id, submission.key))
        if holder is None:
            _refuse_for_a_twin(submission)
        else:
            holder.channel = channel
            if not (holder.settled_at and _release_key(holder, submission, actor)):
                _refuse_other_content(holder, submission, actor)
                return Recorded(holder.id, True, receipts.of(holder))
        if recorded := _insert([submission], actor)[0]:
            return recorded
        holders = _holders([submission])


def _refuse_for_a_twin(submission: Submission) -> None:
    action = submission.channel.service_id, submission.twin_hash
    twins.refuse_new(*action, submission.follows)
    if submission.follows and not twins.is_one(submission.follows, *action):
        raise Invalid.about(
            "follows", "must be the id of a row with the same reference, purpose and recipient"
        )


def _release_key(holder: Intent, submission: Submission, actor: Actor) -> bool:
    # Most repeats come soon, and need no look at the database's clock.
    soon = timezone.now() + timedelta(hours=1)
    if not _why_free(holder, submission, soon):
        return False
    with transaction.atomic():
        holder = Intent.objects.select_for_update(no_key=True).get(id=holder.id)
        if not (why := _why_free(holder, submission, db.now())):
            return False
        if holder.holds_key:
            within = submission.repeat_within and submission.repeat_within.total_seconds()
            history.record(holder, Event.KEY_RELEASED, actor, why, repeat_within=within)
            Intent.objects.filter(id=holder.id).update(holds_key=False)
    return True


def _why_free(holder: Intent, submission: Submission, now: datetime) -> str:
    """Why the holder's key may name a new row. Empty if it may not."""
    if holder.window_has_passed(now):
        return "The duplicate window has passed."
    if holder.in_doubt or holder.settled_at is None:
        return ""
    if (within := submission.repeat_within) and holder.settled_at + within <= now:
        return f"The same content is a repeat for {durations.in_words(within)} only."
    channel = submission.channel
    cannot_vary = channel.key_from or channel.is_callers or keys.is_from_content(submission.key)
    if cannot_vary and holder.state == State.FAILED and holder.refusal_was_handed:
        return "" if holder.bars_twins else "Its refusal was handed to its caller, who asked again."
    never_left = holder.state != State.ACCEPTED and not holder.cleared_through
    if channel.key_from and never_left and holder.fingerprint != submission.fingerprint:
        return "It was never accepted, and a corrected payload has the same key."
    return ""


def _refuse_other_content(holder: Intent, submission: Submission, actor: Actor) -> None:
    if holder.fingerprint != submission.fingerprint:
        refuse_reused_key(holder.id, submission, actor)


def refuse_reused_key(intent_id: UUID, submission: Submission, actor: Actor) -> NoReturn:
    Suppression.objects.create(**submission.as_repeat(intent_id, KeyReused.code, actor))
    raise KeyReused(
        f"This key already names intent {intent_id}, whose payload, reference, purpose or "
        "recipient differs. Nothing was sent for this request.",
        intent=str(intent_id),
    )
