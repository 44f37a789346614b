"""Submitting for a caller that expects the provider's own reply, as an SDK does, not a receipt.

A caller that misses the reply retries with the same content, perhaps under a new key. So an
`OwedAnswer` marks the row from its commit until the reply is about to go to a caller that is still
connected.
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
WAIT_MARGIN = timedelta(seconds=waiting.GRACE_SECONDS + 1)


def submit(
    submission: Submission, *, actor: Actor, commit: Commit, has_hung_up: Callable[[], bool]
) -> tuple[Receipt, bool]:
    """Record one request and wait. Returns the receipt to answer from, and whether it repeats."""
    submission = replace(submission, owed_for=submission.channel.timeout + WAIT_MARGIN)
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
        if _give_answer(submission, recorded):
            break
    # An error now would bring its caller back, to a row that owes no answer.
    with suppress(*db.UNAVAILABLE):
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
    """Whether the receipt is a final answer. An acceptance whose reply was lost is not."""
    result = receipt["result"] or {}
    if receipt["state"] == State.ACCEPTED:
        return not (result.get("truncated") or result.get("erased"))
    return receipt["next_action"] not in ("wait", "do_not_resend")


def _give_answer(submission: Submission, recorded: Recorded) -> bool:
    try:
        return recording.give_answer(submission, recorded)
    except db.UNAVAILABLE:
        return True


def _stop_awaiting(recorded: Recorded) -> None:
    """Note that the caller has gone, so that a refusal opens a case. Otherwise it times out."""
    if not recorded.is_repeat:
        with suppress(*db.UNAVAILABLE), transaction.atomic():
            transitions.lock(recorded.intent_id)
            OwedAnswer.objects.filter(intent=recorded.intent_id).update(awaited_until=None)
            doubt_hook.moved([recorded.intent_id])
