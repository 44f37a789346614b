"""Recording submissions, and answering repeats from the ledger."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

import orjson
from django.db import connection, transaction
from uuid_utils.compat import uuid7

from ledger import db, doubt_hook, limits, twins
from ledger.access import payloads, roles
from ledger.actors import Actor
from ledger.encryption import ciphertext
from ledger.errors import Invalid, KeyReused, Refusal
from ledger.intake import receipts, retirement, waiting
from ledger.intake.deduplication import repeat_limit, repeats
from ledger.intake.deduplication.holders import Holders
from ledger.intake.deduplication.repeats import Kind, Ruling
from ledger.intake.group_commit import GroupCommit
from ledger.intake.names import By
from ledger.intake.receipts import Receipt
from ledger.intake.submissions import Submission
from ledger.models import Channel, Intent, Suppression
from ledger.states import Awaits, ClosedReason, State
from ledger.workers import wakeups

# A larger payload is written by itself, so that it holds up nobody.
LARGEST_IN_A_GROUP = 64 * 1024
# Content hashes are striped over this many locks, which bounds how many a batch takes.
LOCKS_FOR_A_CHANNEL = 64

_COPIED_COLUMNS = (
    *("reference", "purpose", "recipient", "run_id", "expires_at", "follows"),
    *("summary", "amount", "currency", "gist_is_content"),
    *("search_labels", "search_content", "traceparent"),
)
_NEW = Ruling(Kind.NEW)


@dataclass(frozen=True)
class Recorded:
    # The row that answers, which is the ruling's own unless a person called that the same action.
    intent_id: UUID
    receipt: Receipt
    ruling: Ruling

    @property
    def is_repeat(self) -> bool:
        return self.ruling.kind == Kind.REPEAT

    @property
    def may_start(self) -> bool:
        return not (self.is_repeat or "awaits_approval" in self.receipt)


Outcome = Recorded | Refusal


class Commit(Protocol):
    """Runs `record` in a transaction. It may send a new row too, and give its later receipt."""

    def __call__(self, submission: Submission, record: Callable[[], Outcome]) -> Outcome: ...


_group_commit: GroupCommit[Submission, Outcome] = GroupCommit()


def submit(
    submission: Submission, *, actor: Actor, wait: bool, commit: Commit | None = None
) -> tuple[Receipt, bool]:
    """Record one action. Returns its receipt, and whether it was a repeat."""
    check_caller(submission, actor)
    recorded, receipt = record_and_wait(submission, actor=actor, wait=wait, commit=commit)
    log_repeats([(submission, recorded, receipt)], actor=actor)
    return receipt, recorded.is_repeat


def check_caller(submission: Submission, actor: Actor) -> None:
    roles.require_caller(actor, submission.channel.service_id)
    roles.refuse_reserved(submission.channel)
    repeat_limit.admit([submission], actor)


def record_and_wait(
    submission: Submission, *, actor: Actor, wait: bool, commit: Commit | None
) -> tuple[Recorded, Receipt]:
    if commit:
        recorded = commit(submission, lambda: record_one(submission, actor))
    else:
        recorded = _record_in_a_group(submission, actor)
    if isinstance(recorded, KeyReused):
        repeat_limit.note_repeat(submission, UUID(recorded.facts["intent"]), actor)
    if isinstance(recorded, Refusal):
        raise recorded
    receipt = recorded.receipt
    if recorded.may_start and receipt["state"] == State.QUEUED:
        (wakeups.notify_now if wait else wakeups.notify_after_commit)(submission.channel.id)
    if wait and receipts.is_pending(receipt):
        receipt = waiting.outcome(recorded.intent_id, submission.channel)
    return recorded, receipts.readable(actor, receipt)


def record_one(submission: Submission, actor: Actor) -> Outcome:
    """No worker is woken for it."""
    return _record([submission], actor)[0]


def record(
    submissions: Sequence[Submission], *, actor: Actor, settles_a_row: bool = False
) -> list[Outcome]:
    """One refusal does not affect the others.

    One that settles an open row is taken by a retired channel too.
    """
    outcomes = _record(submissions, actor, settles_a_row=settles_a_row)
    for channel_id in {
        submission.channel.id
        for submission, outcome in zip(submissions, outcomes, strict=True)
        if isinstance(outcome, Recorded) and outcome.may_start and not submission.channel.is_callers
    }:
        wakeups.notify_after_commit(channel_id)
    return outcomes


def record_for_approval(submission: Submission, earlier: Intent, actor: Actor) -> UUID | None:
    """A look-alike that a person is about to release. None if its key is taken."""
    twins.refuse_new(submission.channel.service_id, submission.twin_hash, submission.follows)
    [recorded] = _insert([(submission, Ruling(Kind.ASKED_ABOUT, earlier))], actor)
    return recorded.intent_id if recorded else None


def log_repeats(answered: Sequence[tuple[Submission, Recorded, Receipt]], *, actor: Actor) -> None:
    """Each with what it was answered. New rows among them are passed over."""
    rows = []
    for submission, recorded, receipt in answered:
        if recorded.is_repeat:
            repeat_limit.note_repeat(submission, recorded.intent_id, actor)
            rows.append(
                submission.as_repeat(receipt["id"], receipt["state"], actor)
                | {
                    "next_action": receipt["next_action"],
                    "returned_sha256": receipts.digest(receipt),
                    "is_look_alike": recorded.ruling.is_look_alike,
                }
            )
    if rows:
        db.run("log_repeats", rows=orjson.dumps(rows).decode())


def give_answer(submission: Submission, recorded: Recorded, *, is_outcome: bool = True) -> bool:
    """Record that this caller is given the row's answer.

    False if another key was given it first. The request must then be decided afresh.
    """
    ruling, name = recorded.ruling, submission.name
    has_an_alias = ruling.is_look_alike and name.by != By.NOTHING
    [given] = db.run(
        "give_answer",
        id=ruling.earlier.id if recorded.is_repeat and ruling.earlier else recorded.intent_id,
        channel_id=submission.channel.id,
        alias=(name.longer_key or name.key) if has_an_alias else "",
        is_presumed_retry=ruling.is_presumed_retry,
        is_outcome=is_outcome,
    )
    return bool(given["is_given"])


def _record_in_a_group(submission: Submission, actor: Actor) -> Outcome:
    """Those that one caller sends to one channel at the same moment share a commit."""
    if connection.in_atomic_block or len(submission.body) > LARGEST_IN_A_GROUP:
        return record_one(submission, actor)
    group = (submission.channel.id, actor.name, *actor.credential.values())
    return _group_commit.join(group, submission, lambda all_of_them: _record(all_of_them, actor))


def _record(
    submissions: Sequence[Submission], actor: Actor, *, settles_a_row: bool = False
) -> list[Outcome]:
    """Insert in one statement those on which no earlier row bears. Decide the rest one by one."""
    channels = {submission.channel for submission in submissions}
    retired = {
        c.id: "" if settles_a_row else retirement.what_is_retired(c, actor) for c in channels
    }
    compared = [submission for submission in submissions if submission.is_compared]
    limited = {channel for channel in channels if channel.has_limits}
    with transaction.atomic(savepoint=False) if compared or limited else nullcontext():
        _lock(compared, limited)
        firsts = {s.content_hash: s for s in reversed(compared)}
        optimistic = {
            number: (s, None)
            for number, s in enumerate(submissions)
            if not (retired[s.channel.id] or s.follows or s.recorded_as)
            and len(s.body) <= LARGEST_IN_A_GROUP
            # Under a budget, each row must count the one before it.
            and not s.channel.budget_per
            and (not s.is_compared or firsts[s.content_hash] is s)
        }
        new = dict(zip(optimistic, _insert(list(optimistic.values()), actor), strict=True))
        key_holders = Holders([s for number, s in enumerate(submissions) if not new.get(number)])
        outcomes: list[Outcome] = []
        for number, s in enumerate(submissions):
            try:
                outcomes.append(
                    new.get(number)
                    or _decide_and_record(s, actor, key_holders, retired[s.channel.id])
                )
            except Refusal as refusal:
                outcomes.append(refusal)
    return outcomes


def _lock(compared: Sequence[Submission], limited: set[Channel]) -> None:
    stripes = {
        s.channel.id * LOCKS_FOR_A_CHANNEL + int(s.content_hash[:4], 16) % LOCKS_FOR_A_CHANNEL
        for s in compared
    }
    if channels := limited | {submission.channel for submission in compared}:
        db.run(
            "lock_content",
            services=db.array(sorted({channel.service_id for channel in channels})),
            slots=db.array(sorted(stripes)),
            budgeted=db.array(sorted(channel.id for channel in limited if channel.budget_per)),
        )


def _decide_and_record(
    submission: Submission, actor: Actor, key_holders: Holders, retired: str
) -> Recorded:
    """Apply the rule for repeats. It loops only after losing a race for the key."""
    while True:
        ruling = repeats.decide(submission, actor, key_holders)
        if ruling.earlier and ruling.kind == Kind.KEY_REUSED:
            raise _key_reused(ruling.earlier, submission, actor)
        if ruling.earlier and ruling.kind == Kind.REPEAT:
            recorded = _repeat(ruling.earlier, ruling)
            if ruling.is_look_alike:
                key_holders.free(submission, submission.name.longer_key or submission.key, actor)
            # Where a receipt is the answer, it is given now.
            if ruling.is_look_alike and submission.owed_for is None:
                give_answer(submission, recorded, is_outcome=False)
            return recorded
        if retired:
            raise retirement.refusal(retired)
        _check_twins(submission)
        key_holders.free(submission, ruling.key, actor)
        if new := _insert([(submission, ruling)], actor)[0]:
            return new
        key_holders.clear_cache()


def _repeat(row: Intent, ruling: Ruling) -> Recorded:
    while row.closed_reason == ClosedReason.SAME_ACTION and row.resembles:
        row = Intent.objects.select_related("channel").get(id=row.resembles)
    return Recorded(row.id, receipts.of(row), ruling)


def _key_reused(holder: Intent, submission: Submission, actor: Actor) -> KeyReused:
    Suppression.objects.create(**submission.as_repeat(holder.id, KeyReused.code, actor))
    return KeyReused(
        f"This key already names intent {holder.id}, whose payload, reference, purpose or "
        "recipient differs. Nothing was sent for this request.",
        intent=str(holder.id),
    )


def _check_twins(submission: Submission) -> None:
    service_id, twin_hash = submission.channel.service_id, submission.twin_hash
    twins.refuse_new(service_id, twin_hash, submission.follows)
    if submission.follows is None:
        return
    followed = Intent.objects.filter(id=submission.follows, service=service_id, twin_hash=twin_hash)
    if not twin_hash:
        followed = followed.filter(channel=submission.channel.id, recipient=submission.recipient)
    if not followed.exists():
        raise Invalid.about(
            "follows", "must be the id of a row with the same reference, purpose and recipient"
        )


def _insert(
    submissions: Sequence[tuple[Submission, Ruling | None]], actor: Actor
) -> list[Recorded | None]:
    """None for each that was skipped. One with no ruling is skipped if any row bears on it."""
    if not submissions:
        return []
    rows = [
        _row(submission, ruling, len(submissions) - index, actor)
        for index, (submission, ruling) in enumerate(submissions)
    ]
    is_asked = any(row["awaits"] for row in rows)
    with transaction.atomic(savepoint=False) if is_asked else nullcontext():
        inserted = db.run(
            "record",
            size=len(rows),
            rows=orjson.dumps(rows).decode(),
            caller=actor.name,
            is_routine=actor.is_routine,
            detail=orjson.dumps(actor.credential).decode(),
        )
        new = {row["id"] for row in inserted}
        doubt_hook.moved([row["id"] for row in rows if row["awaits"] and row["id"] in new])
    return [
        Recorded(row["id"], receipts.of_new(row, submission.channel.name), ruling or _NEW)
        if row["id"] in new
        else None
        for row, (submission, ruling) in zip(rows, submissions, strict=True)
    ]


def _row(
    submission: Submission, ruling: Ruling | None, position: int, actor: Actor
) -> dict[str, Any]:
    channel, content_hash, owed = submission.channel, submission.content_hash, submission.owed_for
    key = (ruling and ruling.key) or submission.key
    row: dict[str, Any] = {name: getattr(submission, name) for name in _COPIED_COLUMNS} | {
        "id": uuid7(),
        "position": position,
        "body": ciphertext.encrypt_text(submission.body),
        "fingerprint": _bytea(submission.fingerprint),
        "payload_sha256": _bytea(submission.payload_sha256),
        "twin_hash": _bytea(submission.twin_hash),
        "channel_id": channel.id,
        "service_id": submission.service_id or channel.service_id,
        "key": key,
        "search_terms": submission.search_terms(key),
        "is_sensitive": channel.sensitive,
        "may_state_an_amount": payloads.may_state_an_amount(submission.body),
        "content_hash": None if content_hash == submission.fingerprint else _bytea(content_hash),
        "owed_seconds": None if owed is None else owed.total_seconds(),
        "awaits": Awaits.LOOK_ALIKE if ruling and ruling.kind == Kind.ASKED_ABOUT else "",
    }
    if channel.has_limits:
        units = submission.units
        row["awaits"] = row["awaits"] or limits.exceeded(channel, actor.name, units, row["id"])
        row |= {"is_limited": True, "units": None if units is None else str(units)}
    if ruling:
        return row | {"resembles": ruling.resembles}
    forms = (submission, *submission.earlier_forms)
    compared = [form for form in forms if form.is_compared or form.twin_hash]
    contents = {_bytea(each) for form in compared for each in (form.content_hash, form.fingerprint)}
    other_keys = submission.possible_keys - {key}
    return row | {"contents": list(contents) or None, "other_keys": list(other_keys) or None}


def _bytea(in_hex: str) -> str:
    return f"\\x{in_hex}"
