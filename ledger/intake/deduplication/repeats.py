"""The one rule for what is a repeat, for every way in. Nothing here writes.

docs/repeats.md states it, with the same line numbers.
"""

import enum
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple
from uuid import UUID

from ledger import db
from ledger.actors import Actor
from ledger.intake import names
from ledger.intake.deduplication import holders, sameness
from ledger.intake.deduplication.holders import Holders
from ledger.intake.names import By
from ledger.intake.submissions import Submission, search_term
from ledger.models import Intent, LookAlikes
from ledger.states import Awaits, ClosedReason, State

# A restarted job is caught, and a daily one is not.
REPEAT_WITHIN = timedelta(hours=20)
RETRY_WITHIN = timedelta(minutes=10)


class Kind(enum.Enum):
    NEW = enum.auto()
    ASKED_ABOUT = enum.auto()
    REPEAT = enum.auto()
    KEY_REUSED = enum.auto()


@dataclass(frozen=True)
class Ruling:
    kind: Kind
    # For a new row, the one that it waits behind or stands in for, if any.
    earlier: Intent | None = None
    key: str = ""
    # For a repeat: it has the row's content and not its name.
    is_look_alike: bool = False
    # And it is taken for a retry because the row has given no answer.
    is_presumed_retry: bool = False

    @property
    def resembles(self) -> UUID | None:
        """A row that was itself only asked about stands for the one before it."""
        earlier = self.earlier
        if earlier is None:
            return None
        is_unsent = (
            earlier.state == State.QUEUED or earlier.closed_reason == ClosedReason.SAME_ACTION
        )
        return (
            earlier.resembles if is_unsent and earlier.awaits == Awaits.LOOK_ALIKE else earlier.id
        )


class Earlier(NamedTuple):
    row: Intent
    now: datetime
    # When it settled or, while it is open or in doubt, when it was last submitted.
    since: datetime
    owes_its_answer: bool
    has_a_further_key: bool


def decide(submission: Submission, actor: Actor, key_holders: Holders) -> Ruling:
    ruling = _decide_by_its_name(submission, actor, key_holders)
    if ruling.kind in (Kind.REPEAT, Kind.KEY_REUSED):
        return ruling
    # Its first try may have come before `key_from` changed, and so have another key.
    for form in submission.earlier_forms:
        earlier = _decide_by_its_name(form, actor, key_holders)
        if earlier.kind == Kind.REPEAT and submission.channel.key_from:
            return earlier
        # Under the earlier rule it would not have gone. Under this one it may be a second action.
        if earlier.kind != Kind.NEW and not submission.follows:
            return Ruling(Kind.ASKED_ABOUT, earlier.earlier, ruling.key)
    if ruling.kind == Kind.NEW and submission.recorded_as and not submission.follows:
        return Ruling(Kind.ASKED_ABOUT, submission.recorded_as, ruling.key)
    return ruling


def _decide_by_its_name(submission: Submission, actor: Actor, key_holders: Holders) -> Ruling:
    name = submission.name
    key, holder = name.longer_key, key_holders.of(submission, name.longer_key)
    if holder is None:
        key, holder = name.key, key_holders.of(submission, name.key)
    if holder and sameness.is_same(holder, submission):
        return Ruling(Kind.REPEAT, holder)
    if holder:
        ruling = _decide_for_a_held_key(submission, holder, key, key_holders)
        if ruling.kind != Kind.NEW:
            return ruling
        key = ruling.key
    if not (submission.is_compared or submission.twin_hash):
        return Ruling(Kind.NEW, key=key)
    ruling = _look_alike(submission, actor)
    # A twin that is still to go must not hide one that has gone.
    if (
        submission.twin_hash
        and ruling.kind == Kind.NEW
        and ruling.earlier
        and not submission.follows
    ):
        gone = _look_alike(submission, actor, or_open=False)
        ruling = ruling if gone.kind == Kind.NEW else gone
    return replace(ruling, key=key)


def _decide_for_a_held_key(
    submission: Submission, holder: Intent, key: str, key_holders: Holders
) -> Ruling:
    by, longer_key = submission.name.by, submission.name.longer_key
    if longer_key and key != longer_key:
        if by in (By.CALL, By.MESSAGE_ID) or (by == By.TASK and not _may_be_rebuilt(submission)):
            return Ruling(Kind.NEW, key=longer_key)
        if by == By.TASK or sameness.has_other_text(holder, submission):
            return Ruling(Kind.ASKED_ABOUT, holder, longer_key)
    if submission.may_continue and by == By.KEY and sameness.is_same_mail(holder, submission):
        return _decide_for_more_recipients(submission, holder, key_holders)
    return Ruling(Kind.KEY_REUSED, holder)


def _may_be_rebuilt(submission: Submission) -> bool:
    """Whether a task's mail may be its earlier one, with a fresh link or encrypted again."""
    name = submission.sent.name
    return not (name and name.is_second and submission.likeness.is_certain)


def _decide_for_more_recipients(
    submission: Submission, first: Intent, key_holders: Holders
) -> Ruling:
    parts = dict.fromkeys(first.recipient.split(", "), first)
    for number in count(2):
        if not (part := key_holders.of(submission, key := names.of_part(submission.key, number))):
            break
        if not part.recipient:
            return Ruling(Kind.KEY_REUSED, first)
        parts |= dict.fromkeys(part.recipient.split(", "), part)
    found = [parts.get(recipient) for recipient in submission.recipient.split(", ")]
    if not any(found):
        return Ruling(Kind.NEW, key=key)
    is_repeat = found[0] and all(found) and sameness.is_same_mail(found[0], submission)
    return Ruling(Kind.REPEAT, found[0]) if is_repeat else Ruling(Kind.KEY_REUSED, first)


def _look_alike(submission: Submission, actor: Actor, *, or_open: bool = True) -> Ruling:
    if not (earlier := _newest_with_its_content(submission, or_open)):
        return Ruling(Kind.NEW)
    row, by = earlier.row, submission.name.by
    # Such a name is the caller's own, unless another client may have spelled it differently.
    is_hashed_alike = names.is_hashed(row.key) == (by == By.CLIENTS_HASH)
    if by in (By.TASK, By.CLIENTS_HASH) and is_hashed_alike and not submission.twin_hash:
        return Ruling(Kind.NEW)
    if submission.follows and submission.follows in (row.id, Ruling(Kind.NEW, row).resembles):
        return Ruling(Kind.NEW)
    ruling = _apply_look_alike_table(submission, earlier, actor)
    is_certain = submission.likeness.is_certain or row.fingerprint == submission.fingerprint
    if ruling.kind == Kind.REPEAT and not (is_certain and row.channel_id == submission.channel.id):
        return Ruling(Kind.ASKED_ABOUT, row)
    return replace(ruling, is_look_alike=ruling.kind == Kind.REPEAT)


def _apply_look_alike_table(submission: Submission, earlier: Earlier, actor: Actor) -> Ruling:
    row, channel, is_twin = earlier.row, submission.channel, bool(submission.twin_hash)
    age, window = earlier.now - earlier.since, channel.duplicate_window or timedelta.max
    is_recent = age < (
        submission.sent.repeat_within
        or channel.repeat_within
        or (window if is_twin else REPEAT_WITHIN)
    )
    has_a_key = is_twin or submission.name.by == By.INVENTED
    new = Ruling(Kind.NEW, row if row.state == State.FAILED else None)
    asked = Ruling(Kind.ASKED_ABOUT, row)
    retry = Ruling(Kind.REPEAT, row, is_presumed_retry=has_a_key)
    may_be_a_retry = not is_twin and not (has_a_key and earlier.has_a_further_key)

    # 1
    if submission.likeness.is_idempotent and (
        row.settled_at or _wrote_in_between(submission, row, actor)
    ):
        # It stands in for an open row too, whose later retry would undo the writes since.
        return new if row.settled_at or is_twin else Ruling(Kind.NEW, row)
    # 2
    if is_twin and not row.settled_at and row.awaits != Awaits.LOOK_ALIKE:
        return Ruling(Kind.NEW, row)
    if not is_twin and (row.in_doubt or not row.settled_at) and (may_be_a_retry or not is_recent):
        return retry if is_recent else asked
    # 3. A failed row bars twins while a finding says that it was accepted.
    if row.state == State.FAILED:
        return asked if row.bars_twins else new
    if row.closed_reason in (ClosedReason.CANCELLED, ClosedReason.EXPIRED):
        return new
    # 4
    if earlier.owes_its_answer and may_be_a_retry and age < window:
        return retry if is_recent else asked
    # 5
    if not is_recent:
        return new
    # 6
    is_soon = row.settled_at and age < RETRY_WITHIN and channel.look_alikes != LookAlikes.SEND
    if is_soon and not has_a_key and not _wrote_in_between(submission, row, actor):
        return Ruling(Kind.REPEAT, row)
    # 7
    by_setting: dict[str, Ruling] = {
        LookAlikes.SEND: new,
        LookAlikes.REPEAT: Ruling(Kind.REPEAT, row),
    }
    return by_setting.get(channel.look_alikes, asked)


def _newest_with_its_content(submission: Submission, or_open: bool) -> Earlier | None:
    channel = submission.channel
    found = db.run(
        "look_alike",
        service_id=channel.service_id,
        channel_id=channel.id,
        is_twin=bool(submission.twin_hash),
        or_open=or_open,
        contents=db.array({submission.content_hash, submission.fingerprint}),
    )
    if not found:
        return None
    facts = [found[0].pop(name) for name in Earlier._fields[1:]]
    row = holders.row_of(found[0])
    if row.channel_id == channel.id:
        row.channel = channel
    return Earlier(row, *facts)


def _wrote_in_between(submission: Submission, earlier: Intent, actor: Actor) -> bool:
    recipients = list(filter(None, submission.recipient.split(", ")))
    [found] = db.run(
        "caller_wrote_to" if recipients else "caller_wrote",
        service_id=submission.channel.service_id,
        channel_id=submission.channel.id,
        after=earlier.id,
        caller=actor.name,
        run_id=submission.run_id,
        recipients=recipients,
        terms=list(map(search_term, recipients)),
    )
    return bool(found["wrote"])
