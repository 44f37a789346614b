"""Writing what came of attempts: on time, late, or never."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import UUID

import orjson
from django.db import transaction
from django.db.models.functions import Now

from ledger import db, doubt_hook, history, transitions
from ledger.actors import SWEEP, WORKER, Actor
from ledger.encryption import ciphertext
from ledger.intake import receipts, waiting
from ledger.intake.receipts import Receipt
from ledger.models import Attempt, Channel, Event
from ledger.models.fields import Result, encrypt_object
from ledger.providers.kit.verdict import Outcome, Stage, Verdict
from ledger.sending import notifier, throttle
from ledger.sending.claims import Claim
from ledger.states import State

LONGEST_BACKOFF = timedelta(hours=1)
LONGEST_RETRY_AFTER = timedelta(hours=24)

_WORKER_TIMED_OUT = Verdict.unknown(
    Stage.UNREPORTED, error="The sender did not report within its lease."
)
_CALLER_TIMED_OUT = _WORKER_TIMED_OUT.but(error="The caller did not report within its lease.")


@dataclass(frozen=True)
class Answer:
    intent_id: UUID
    number: int
    verdict: Verdict
    is_probe: bool = False
    retry_in_seconds: float | None = None
    # The refusal was the channel's fault, so it does not count to `max_attempts`.
    is_uncounted: bool = False

    @classmethod
    def to(cls, claim: Claim, verdict: Verdict) -> "Answer":
        return cls(
            claim.intent_id,
            claim.number,
            verdict,
            claim.is_probe,
            backoff(claim.channel, claim.tries, verdict),
        )

    def uncounted(self) -> "Answer":
        """Not counted to `max_attempts`. It goes to the back, so each probe tries another row."""
        return replace(self, is_uncounted=True, retry_in_seconds=self.retry_in_seconds or 0)


def write(channel_id: int, answers: Sequence[Answer], *, actor: Actor = WORKER) -> None:
    """Record answers, and notify waiting callers. Safe to repeat after an unconfirmed commit."""
    store(channel_id, answers, actor=actor)
    waiting.notify([answer.intent_id for answer in answers])


def write_one(channel: Channel, answer: Answer, *, actor: Actor = WORKER) -> Receipt:
    """As `write`, for the caller who waits for this answer. Others are told a moment later."""
    routine = store(channel.id, [answer], actor=actor)
    notifier.after_reply(answer.intent_id, channel)
    if routine:
        [row] = routine
        return receipts.of_accepted(row["id"], row["key"], channel.name, row["result"])
    return receipts.fetch(answer.intent_id).receipt


def store(
    channel_id: int, answers: Sequence[Answer], *, actor: Actor = WORKER
) -> list[dict[str, Any]]:
    """As `write`, without telling callers who wait. Returns the rows of routine acceptances."""
    moved = _end_routine_claims(channel_id, answers, actor)
    if left := _unwritten(moved, answers):
        with transaction.atomic():
            for answer in _end_claims(channel_id, left, actor=actor):
                _write_late(answer, actor)
    return moved


def expire_leases(channel_id: int, *, limit: int = 500) -> int:
    with transaction.atomic():
        flow = throttle.lock(channel_id)
        paused_at, verdict = (
            flow.paused_at,
            _CALLER_TIMED_OUT if flow.channel.is_callers else _WORKER_TIMED_OUT,
        )
        expired = Attempt.objects.filter(channel=channel_id, ended_at=None, lease_until__lte=Now())
        timeouts = [
            Answer(a.intent_id, a.number, verdict, bool(paused_at and a.claimed_at > paused_at))
            for a in expired[:limit]
        ]
        for timeout in _end_claims(channel_id, timeouts, actor=SWEEP):
            # Proof settled the row while this call was open, so only the attempt is left to end.
            expired.filter(intent=timeout.intent_id, number=timeout.number).update(
                ended_at=Now(), **_columns(verdict)
            )
    return len(timeouts)


def _end_routine_claims(
    channel_id: int, answers: Sequence[Answer], actor: Actor
) -> list[dict[str, Any]]:
    """The fast path: acceptances that change no case and no flow skip the flow's lock."""
    if any(
        a.is_probe or a.verdict.outcome != Outcome.ACCEPTED or a.verdict.refused_recipients
        for a in answers
    ):
        return []
    return _run_answer_sql(channel_id, answers, actor, routine_only=True)


def _unwritten(moved: list[dict[str, Any]], answers: Sequence[Answer]) -> list[Answer]:
    held = {(row["id"], row["number"]) for row in moved}
    return [answer for answer in answers if (answer.intent_id, answer.number) not in held]


def _end_claims(channel_id: int, answers: Sequence[Answer], *, actor: Actor) -> list[Answer]:
    """Returns the answers whose attempts no longer hold the claim."""
    channel_flow = throttle.lock(channel_id)
    uncounted = throttle.uncounted(channel_flow, [answer.verdict for answer in answers])
    judged = [
        a.uncounted() if is_uncounted else a
        for a, is_uncounted in zip(answers, uncounted, strict=True)
    ]
    moved = _run_answer_sql(channel_id, judged, actor, routine_only=False)
    held = {(row["id"], row["number"]) for row in moved}
    throttle.update_breaker(
        channel_flow, [(a.verdict, a.is_probe) for a in answers if (a.intent_id, a.number) in held]
    )
    partly_refused = {answer.intent_id for answer in answers if answer.verdict.refused_recipients}
    needs_a_case = (State.UNKNOWN, State.FAILED)
    doubt_hook.moved(
        [
            r["id"]
            for r in moved
            if r["was_in_doubt"] or r["state"] in needs_a_case or r["id"] in partly_refused
        ]
    )
    unknown = [row["id"] for row in moved if row["state"] == State.UNKNOWN]
    doubt_hook.announce(doubt_hook.Change(doubt_hook.Kind.BECAME_UNKNOWN, unknown))
    return _unwritten(moved, answers)


def _run_answer_sql(
    channel_id: int, answers: Sequence[Answer], actor: Actor, *, routine_only: bool
) -> list[dict[str, Any]]:
    rows = [
        {
            "intent_id": answer.intent_id,
            "number": answer.number,
            "retry_in_seconds": answer.retry_in_seconds,
            "temporary": answer.verdict.temporary,
            "is_uncounted": answer.is_uncounted,
            "result": Result.stored(answer.verdict.result()),
            **(answer.verdict.amount.model_dump() if answer.verdict.amount else {}),
            **_columns(answer.verdict),
            **_encrypted(answer.verdict),
        }
        for answer in answers
    ]
    return db.run(
        "answer",
        size=len(rows),
        rows=orjson.dumps(rows).decode(),
        ids=db.array(answer.intent_id for answer in answers),
        channel_id=channel_id,
        routine_only=routine_only,
        is_alone=len(rows) == 1,
        answered=actor is not SWEEP,
        actor=actor.name,
    )


def _write_late(answer: Answer, actor: Actor) -> None:
    """A worker that lost its claim changes its own attempt. Only proof of acceptance does more."""
    intent, verdict = transitions.lock(answer.intent_id), answer.verdict
    attempt = intent.attempts.get(number=answer.number)
    if attempt.answered_at:
        return
    if intent.erased_at:
        verdict = verdict.but(reply="", reply_base64="", headers={}, refused_recipients={})
    now = db.now()
    Attempt.objects.filter(id=attempt.id).update(
        answered_at=now,
        ended_at=attempt.ended_at or now,
        stored_reply=verdict.reply,
        **_columns(verdict),
    )
    attempt.refresh_from_db()
    reason = f"Attempt {attempt.number} ended {verdict.outcome}. {verdict.error}".strip()
    history.record(intent, Event.LATE_ANSWER, actor, reason, attempt=attempt.number)
    previous_state = intent.state
    if verdict.outcome == Outcome.ACCEPTED:
        transitions.accept(
            [intent], results={intent.id: verdict.result()}, actor=actor, reason=reason
        )
    if verdict.refused_recipients and previous_state == State.ACCEPTED:
        doubt_hook.moved([intent.id])
    doubt_hook.announce(
        doubt_hook.Change(doubt_hook.Kind.LATE_ANSWER, [intent.id], attempt, previous_state)
    )


def _columns(verdict: Verdict) -> dict[str, Any]:
    names = ("outcome", "stage", "status", "provider_id", "message_id", "error")
    refused = (
        {"refused_recipients": verdict.refused_recipients} if verdict.refused_recipients else {}
    )
    return {name: getattr(verdict, name) for name in names} | refused


def _encrypted(verdict: Verdict) -> dict[str, str | None]:
    refused, is_the_result = verdict.refused_recipients, verdict.outcome == Outcome.ACCEPTED
    return {
        "reply": None if is_the_result else ciphertext.encrypt_text(verdict.reply),
        "error": ciphertext.encrypt_text(verdict.error),
        "refused_recipients": encrypt_object(refused) if refused else None,
    }


def backoff(channel: Channel, tries: int, verdict: Verdict) -> float | None:
    """Seconds until the next automatic attempt, or None if there will be none."""
    if not verdict.temporary or tries >= channel.max_attempts:
        return None
    delay = channel.retry_delay.total_seconds() * 2.0 ** min(tries - 1, 30)
    delay = min(delay, max(LONGEST_BACKOFF, channel.retry_delay).total_seconds())
    asked = min(verdict.retry_after_seconds or 0, LONGEST_RETRY_AFTER.total_seconds())
    return max(delay * random.uniform(1, 1.25), asked)
