"""Answering a caller that takes the provider's outcome for its answer, as an SDK does.

One that does not get it comes back with the same content, perhaps under a new key. So the answer is
owed from the row's own commit until it is about to leave for a caller that is still there.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

from django.db import transaction

from ledger import db, doubt_hook, transitions
from ledger.actors import Actor
from ledger.intake import receipts, recording, waiting
from ledger.intake.receipts import Receipt
from ledger.intake.recording import Commit, Recorded
from ledger.intake.submissions import Submission
from ledger.models import OwedAnswer
from ledger.states import State

# Beyond a caller's wait, for its process to finish with it.
SLACK = timedelta(seconds=waiting.GRACE_SECONDS + 1)


def submit(
    submission: Submission, *, actor: Actor, commit: Commit, has_hung_up: Callable[[], bool]
) -> tuple[Receipt, bool]:
    """Record one request and wait. Returns the receipt to answer from, and whether it repeats."""
    submission = replace(submission, owed_for=submission.channel.timeout + SLACK)
    recording.check_caller(submission, actor)
    while True:
        recorded, receipt = recording.record_and_wait(
            submission, actor=actor, wait=True, commit=commit
        )
        if receipt["state"] == State.FAILED and not has_hung_up():
            receipt = hand_refusal(recorded.intent_id, actor)
        if has_hung_up() or not is_outcome(receipt):
            _stop_awaiting(recorded)
            break
        if _give(submission, recorded):
            break
    # An error now would bring its caller back, to a row that owes no answer.
    with suppress(*db.AWAY):
        recording.log_repeats([(submission, recorded, receipt)], actor=actor)
    return receipt, recorded.is_repeat


@transaction.atomic
def hand_refusal(intent_id: UUID, actor: Actor) -> Receipt:
    """Under the row's lock, so that either a person retries it or its caller is told, not both."""
    intent = transitions.lock(intent_id)
    if intent.state in (State.FAILED, State.UNKNOWN):
        transitions.hand_refusal(intent, actor=actor)
    return receipts.of(intent)


def is_outcome(receipt: Receipt) -> bool:
    """An acceptance whose reply cannot be given reaches its caller as an error."""
    result = receipt["result"] or {}
    if receipt["state"] == State.ACCEPTED:
        return not (result.get("truncated") or result.get("erased"))
    return receipt["next_action"] not in ("wait", "do_not_resend")


def _give(submission: Submission, recorded: Recorded) -> bool:
    try:
        return recording.give_answer(submission, recorded)
    except db.AWAY:
        return True


def _stop_awaiting(recorded: Recorded) -> None:
    """A refusal is now somebody's case. If this fails, the wait runs out by itself."""
    if recorded.may_start:
        with suppress(*db.AWAY), transaction.atomic():
            transitions.lock(recorded.intent_id)
            OwedAnswer.objects.filter(intent=recorded.intent_id).update(awaited_until=None)
            doubt_hook.moved([recorded.intent_id])
