"""Attempts that a caller makes itself: claim, heartbeat, outcome. Each is safe to repeat.

The same gate and fence hold as for a worker's attempt.
"""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from ledger import db, doubt_hook, replay_cover, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid, KeyReused, LeaseExpired, NotFound, Refusal
from ledger.formats import documents
from ledger.intake import outcomes, receipts, recording, waiting
from ledger.intake.caching import channel_cache
from ledger.intake.deduplication import repeat_limit, sameness
from ledger.intake.receipts import Receipt
from ledger.intake.submissions import Submission
from ledger.models import Attempt, Channel, Flow, Intent, OwedAnswer, Route
from ledger.providers.kit.verdict import Outcome, Stage, Verdict
from ledger.sending import answers, calls, claims, stalls, throttle
from ledger.states import State

# Heartbeats keep one attempt open for this long at most.
LONGEST_ATTEMPT = timedelta(hours=24)
# Its row returns to the queue at once, and the attempt does not count towards `max_attempts`.
PAUSED = Verdict.refused(Stage.ANSWERED, temporary=True, error="Its caller paused before it acted.")
_NOT_ITS_CLAIM = "No attempt on this row was made under that claim."


class Lease(NamedTuple):
    until: datetime
    # For a caller whose clock is not the database's.
    seconds: float


class ClaimResult(NamedTuple):
    receipt: Receipt
    is_repeat: bool
    # Only for the claim that holds the attempt.
    lease: Lease | None


def claim(submission: Submission, *, claim: str, actor: Actor, wait: bool) -> ClaimResult:
    """Record an action and claim it in one commit. Any other claim is answered as a repeat."""
    channel = submission.channel
    roles.require_caller(actor, channel.service_id)
    require_callers(channel)
    repeat_limit.admit([submission], actor)
    if submission.is_compared:
        submission = replace(submission, owed_for=timedelta())
    while True:
        with stalls.recording_failures(channel.id), transaction.atomic(durable=True):
            flow = throttle.lock(channel.id)
            recorded = _require_approved_arguments(
                submission, recording.record_one(submission, actor)
            )
            if not isinstance(recorded, Refusal):
                lease = _claim_or_find_lease(flow, recorded, _digest(claim), actor)
        if isinstance(recorded, Refusal):
            raise recorded
        if lease and not recorded.is_repeat:
            return ClaimResult({**recorded.receipt, "state": str(State.IN_FLIGHT)}, False, lease)
        receipt = receipts.fetch(recorded.intent_id).receipt
        if lease is None and wait and receipt["state"] == State.IN_FLIGHT:
            receipt = waiting.outcome(recorded.intent_id, channel)
        is_owed = submission.owed_for is not None and outcomes.is_outcome(receipt)
        if not is_owed or recording.give_answer(submission, recorded):
            break
    receipt = receipts.readable(actor, receipt)
    # A claim on a row that waits for one is no repeat of the action, only a question.
    if lease is None and not (receipt["state"] == State.QUEUED and receipts.is_pending(receipt)):
        recording.log_repeats([(submission, recorded, receipt)], actor=actor)
    return ClaimResult(receipt, recorded.is_repeat and lease is None, lease)


@transaction.atomic
def heartbeat(intent: Intent, *, claim: str, actor: Actor) -> Lease:
    roles.require_caller(actor, intent.service_id)
    # The sweep ends leases under this lock.
    throttle.lock(intent.channel_id)
    intent = transitions.lock(intent.id)
    attempt, now = _attempt(intent, claim), db.now()
    if attempt.ended_at or attempt.lease_until <= now:
        raise LeaseExpired("This attempt has ended, or its lease has. Report what came of it.")
    until = min(now + intent.channel.lease, attempt.claimed_at + LONGEST_ATTEMPT)
    if attempt.permit and attempt.permit.route == Route.REPLAY:
        until = min(until, replay_cover.of(intent).ends_at)
    until = max(until, attempt.lease_until)
    Attempt.objects.filter(id=attempt.id).update(lease_until=until)
    return Lease(until, (until - now).total_seconds())


def report(
    intent_id: UUID,
    verdict: Verdict,
    *,
    claim: str,
    actor: Actor,
    is_handed: bool = False,
    is_heard: bool = True,
) -> Receipt:
    """Record a caller's outcome. The first report stands, and after the lease it is late.

    `is_handed` says that the reporter is a door, which passes a refusal on to its own caller.
    `is_heard` says whether that caller is still there.
    """
    found = db.run("callers_attempt", id=intent_id, digest=_digest(claim))
    channel = channel_cache.parse(found[0]["channel"]) if found else None
    if not (channel and roles.can_see(actor, channel)):
        raise NotFound.intent()
    roles.require_caller(actor, channel.service_id)
    [attempt] = found
    if attempt["number"] is None:
        raise Forbidden(_NOT_ITS_CLAIM)
    if attempt["is_overdue"]:
        answers.expire_leases(channel.id)
    if is_handed and verdict.outcome == Outcome.REFUSED and not verdict.temporary:
        with transaction.atomic():
            intent = transitions.lock(intent_id)
            if intent.attempts.filter(number=attempt["number"], answered_at=None).exists():
                transitions.hand_refusal(intent, actor=actor)
    answer = answers.Answer(intent_id, attempt["number"], verdict, attempt["is_probe"])
    if verdict == PAUSED:
        answer = answer.uncounted()
    else:
        answer = replace(
            answer, retry_in_seconds=answers.backoff(channel, attempt["tries"], verdict)
        )
    receipt = answers.write_one(channel, answer, actor=actor)
    if attempt["is_owed"] and is_heard and verdict.outcome == Outcome.ACCEPTED:
        OwedAnswer.objects.filter(intent=intent_id).delete()
    return receipts.readable(actor, receipt)


def verdict_of(
    outcome: Outcome,
    *,
    result: Any,
    error: str = "",
    temporary: bool = False,
    answered: bool = False,
) -> Verdict:
    """A result that cannot be kept is flagged, and never costs the outcome."""
    try:
        reply, is_lost = documents.dump(result).decode(), False
    except TypeError:
        reply, is_lost = "", True
    said = Verdict(
        outcome,
        Stage.OWN_ERROR if answered and outcome == Outcome.UNKNOWN else Stage.ANSWERED,
        temporary=temporary and outcome == Outcome.REFUSED,
        reply=reply,
        truncated=is_lost,
        error=error,
    )
    return calls.sanitise(said, [])


def require_callers(channel: Channel) -> None:
    if not channel.is_callers:
        problem = f"'{channel}' is sent by Onceward's workers. Only a `caller` channel is claimed."
        raise Invalid.about("channel", problem)


def _require_approved_arguments(
    submission: Submission, outcome: recording.Outcome
) -> recording.Outcome:
    """A caller performs its own arguments, so under limits they must be the ones that passed."""
    if isinstance(outcome, Refusal) or not (submission.channel.has_limits and outcome.is_repeat):
        return outcome
    row = Intent.objects.get(id=outcome.intent_id)
    if row.state != State.QUEUED or row.awaits or sameness.is_identical(row, submission):
        return outcome
    return KeyReused(
        f"Intent {row.id} passed its channel's limits with other arguments, and only those may be "
        "performed. Nothing was done for this request.",
        intent=str(row.id),
    )


def _claim_or_find_lease(
    flow: Flow, recorded: recording.Recorded, digest: str, actor: Actor
) -> Lease | None:
    intent_id, state, attempt = recorded.intent_id, recorded.receipt["state"], None
    # A person may have called it the same action as a twin on another channel.
    if recorded.receipt["channel"] != flow.channel.name:
        return None
    if recorded.is_repeat:
        attempt = Attempt.objects.filter(intent=intent_id, claim_sha256=digest).first()
    # A claim opens one attempt ever, so a stray copy of it cannot open one that nobody performs.
    if attempt is None and state == State.QUEUED and receipts.is_pending(recorded.receipt):
        until = claims.claim_for_caller(
            flow, intent_id, actor=actor, claim_sha256=digest, is_new=not recorded.is_repeat
        )
        if until and recorded.is_repeat:
            doubt_hook.moved([intent_id])
        # The caller counts these seconds from before it asked, so it ends no later than the lease.
        return Lease(until, flow.channel.lease.total_seconds()) if until else None
    if attempt is None or attempt.ended_at or state != State.IN_FLIGHT:
        return None
    left = (attempt.lease_until - db.now()).total_seconds()
    return Lease(attempt.lease_until, left) if left > 0 else None


def _attempt(intent: Intent, claim: str) -> Attempt:
    if attempt := intent.attempts.filter(claim_sha256=_digest(claim)).first():
        return attempt
    raise Forbidden(_NOT_ITS_CLAIM)


def _digest(claim: str) -> str:
    return hashlib.sha256(claim.encode(errors="replace")).hexdigest()
