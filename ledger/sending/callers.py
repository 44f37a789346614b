"""Attempts that a caller makes itself: claim, heartbeat, outcome. Each is safe to repeat.

They run the statements that a worker's attempt runs, so the same gate and fence hold.
"""

import hashlib
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import transaction

from ledger import db, replay_cover, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid, LeaseExpired, Refusal
from ledger.formats import documents
from ledger.intake import receipts, recording, repeat_limit, waiting
from ledger.intake.receipts import Receipt
from ledger.intake.submissions import Submission
from ledger.models import Attempt, Channel, Flow, Intent, Route
from ledger.providers.kit.verdict import Outcome, Stage, Verdict
from ledger.sending import answers, calls, claims, throttle
from ledger.states import State

# Heartbeats keep one attempt open for this long at most.
LONGEST_ATTEMPT = timedelta(hours=24)


class Lease(NamedTuple):
    until: datetime
    # For a caller whose clock is not the database's.
    seconds: float


class Turn(NamedTuple):
    receipt: Receipt
    is_repeat: bool
    # Only for the claim that holds the attempt.
    lease: Lease | None


def claim(submission: Submission, *, claim: str, actor: Actor, wait: bool) -> Turn:
    """Record an action and claim it in one commit. Any other claim is answered as a repeat."""
    channel = submission.channel
    roles.require_caller(actor, channel.service_id)
    require_callers(channel)
    repeat_limit.admit([submission], actor)
    with transaction.atomic(durable=True):
        flow = throttle.lock(channel.id)
        [recorded] = recording.record([submission], actor=actor)
        lease = (
            None if isinstance(recorded, Refusal) else _take(flow, recorded, _digest(claim), actor)
        )
    if isinstance(recorded, Refusal):
        raise recorded
    receipt = receipts.fetch(recorded.intent_id).receipt
    if lease is None and wait and receipt["state"] == State.IN_FLIGHT:
        receipt = waiting.outcome(recorded.intent_id, channel)
    receipt = receipts.readable(actor, receipt)
    # A claim on a row that waits for one is no repeat of the action, only a question.
    if recorded.is_repeat and lease is None and receipt["state"] != State.QUEUED:
        repeat_limit.note_repeat(submission, recorded.intent_id, actor)
        recording.suppress([(submission, receipt)], actor=actor)
    return Turn(receipt, recorded.is_repeat and lease is None, lease)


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


def report(intent: Intent, verdict: Verdict, *, claim: str, actor: Actor) -> Receipt:
    """The first report stands. After the lease it is a late answer."""
    roles.require_caller(actor, intent.service_id)
    attempt, channel = _attempt(intent, claim), intent.channel
    if attempt.ended_at is None and attempt.lease_until <= db.now():
        answers.expire_leases(channel.id)
    paused_at = Flow.objects.get(channel=channel).paused_at
    answer = answers.Answer(
        intent.id,
        attempt.number,
        verdict,
        is_probe=bool(paused_at and attempt.claimed_at > paused_at),
        retry_in_seconds=answers.backoff(channel, attempt.number - intent.retried_after, verdict),
    )
    answers.write(channel.id, [answer], actor=actor)
    return receipts.readable(actor, receipts.fetch(intent.id).receipt)


def verdict_of(
    outcome: Outcome, *, result: Any, error: str = "", temporary: bool = False
) -> Verdict:
    """A result that cannot be kept is flagged, and never costs the outcome."""
    try:
        reply, is_lost = documents.dump(result).decode(), False
    except TypeError:
        reply, is_lost = "", True
    said = Verdict(
        outcome,
        Stage.ANSWERED,
        temporary=temporary and outcome == Outcome.REFUSED,
        reply=reply,
        truncated=is_lost,
        error=error,
    )
    return calls.fit_to_store(said, [])


def require_callers(channel: Channel) -> None:
    if not channel.is_callers:
        problem = f"'{channel}' is sent by Onceward's workers. Only a `caller` channel is claimed."
        raise Invalid.about("channel", problem)


def _take(flow: Flow, recorded: recording.Recorded, digest: str, actor: Actor) -> Lease | None:
    own = Attempt.objects.filter(intent=recorded.intent_id, claim_sha256=digest)
    attempt = own.first() if recorded.is_repeat else None
    # A claim opens one attempt ever, so a stray copy of it cannot open one that nobody performs.
    if attempt is None and recorded.receipt["state"] == State.QUEUED:
        is_won = claims.claim_for_caller(flow, recorded.intent_id, actor=actor, claim_sha256=digest)
        attempt = own.first() if is_won else None
    elif recorded.receipt["state"] != State.IN_FLIGHT:
        return None
    if attempt is None or attempt.ended_at:
        return None
    left = (attempt.lease_until - db.now()).total_seconds()
    return Lease(attempt.lease_until, left) if left > 0 else None


def _attempt(intent: Intent, claim: str) -> Attempt:
    if attempt := intent.attempts.filter(claim_sha256=_digest(claim)).first():
        return attempt
    raise Forbidden("No attempt on this row was made under that claim.")


def _digest(claim: str) -> str:
    return hashlib.sha256(claim.encode(errors="replace")).hexdigest()
