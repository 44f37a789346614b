"""The steps of an attempt that the caller makes itself: claim it, and report on it."""

import logging
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from onceward_client import operations, results, subjects
from onceward_client.calls import Answer, Policy, Steps, call
from onceward_client.connections import Request
from onceward_client.errors import InvalidRequest, KeyReused, OncewardError, Refused
from onceward_client.operations import encode, key_header
from onceward_client.shapes import Receipt

logger = logging.getLogger(__name__)

# With less of its lease left than this, an attempt is not started.
MARGIN_SECONDS = 0.5
_NOT_STARTED = {"outcome": "refused", "temporary": True, "error": "The caller never started it."}


@dataclass(frozen=True)
class Action:
    # None if the submission's `name` says what names it.
    key: str | None
    submission: dict[str, Any] = field(repr=False)
    # Whether the same key with other arguments is an error, and not a repeat.
    is_strict: bool = True


@dataclass(frozen=True)
class Attempt:
    intent_id: str
    claim: str = field(repr=False)
    provider_key: str
    # On the monotonic clock, and never later than the server's own end.
    lease_ends: float
    pid: int = field(default_factory=os.getpid)

    @property
    def is_inherited(self) -> bool:
        """In a process that the function forked, which must not speak for its parent."""
        return self.pid != os.getpid()


def take(policy: Policy, action: Action, wait_for: float) -> Steps[Attempt | Receipt]:
    """An attempt to start now, or else the row once it is settled or unknown, or time is up."""
    give_up_at, pause = time.monotonic() + wait_for, 0.05
    key, claim = action.key, secrets.token_urlsafe(24)
    while True:
        headers = ({} if key is None else key_header(key)) | {"Prefer": "respond-async"}
        subject = subjects.Submission.of(action.submission, key)
        asking = Request("POST", "/claims", encode({**action.submission, "claim": claim}), headers)
        asked_at, reused = time.monotonic(), None
        try:
            answer = yield from call(policy, asking, subject)
        except KeyReused as error:
            receipt, reused = (yield from _first_under_its_key(policy, action, error)), error
        else:
            receipt = Receipt.read(answer.document)
            is_won = answer.document["next_action"] == "perform"
            if is_won and (attempt := (yield from _start(policy, answer, claim, asked_at))):
                return attempt
            # A try whose reply was lost may have won a lease that has since run out.
            may_have_won = answer.after_silence and receipt.state in ("in_flight", "unknown")
            if is_won or may_have_won:
                receipt = yield from _release_claim(policy, receipt.id, claim)
                claim = secrets.token_urlsafe(24)
        # Reading the row, unlike claiming it, is not logged as a repeat.
        while receipt.state == "in_flight" and (left := give_up_at - time.monotonic()) > 0:
            yield min(pause := min(pause * 1.5, 1), left)
            receipt = yield from operations.get(policy, receipt.id)
        if receipt.state == "queued" and reused:
            # The row waits for the arguments that it records, and these are others.
            raise reused
        left = give_up_at - time.monotonic()
        if receipt.state != "queued" or receipt.awaits_approval or left <= 0:
            return receipt
        # From now on it asks for this row, so that waiting is not taken for a second action.
        key = key or receipt.key
        yield min(pause := min(pause * 1.5, 2), left)


def report(policy: Policy, attempt: Attempt, outcome: dict[str, Any]) -> Steps[None]:
    """Left undelivered, the lease runs out and the row is unknown, which is safe."""
    if attempt.is_inherited:
        return
    try:
        body = {"claim": attempt.claim, **outcome}
        yield from _post_result(policy, attempt.intent_id, "outcome", body)
    except OncewardError as error:
        logger.warning(
            "Intent %s ended %s, but the report was not delivered (%s). It will be unknown.",
            attempt.intent_id,
            outcome["outcome"],
            error.code if isinstance(error, Refused) else type(error).__name__,
        )


def found(policy: Policy, intent_id: str, result: Any) -> Steps[Receipt]:
    return (yield from _post_result(policy, intent_id, "found", {"result": result}))


def heartbeat(intent_id: str, claim: str) -> Request:
    return Request("POST", f"/intents/{intent_id}/heartbeat", encode({"claim": claim}))


def _start(policy: Policy, answer: Answer, claim: str, asked_at: float) -> Steps[Attempt | None]:
    """A lease is counted from before it was asked for, since its reply may have been held up."""
    won = answer.document
    # Without the request's id, it may be another call's lease. Only its holder can renew one.
    ends = asked_at + (won["lease_seconds"] if answer.has_id else 0)
    if ends - time.monotonic() < max(won["lease_seconds"] / 2, 2 * MARGIN_SECONDS):
        asked_at = time.monotonic()
        with suppress(OncewardError):
            renewed = yield from call(policy, heartbeat(won["id"], claim), subjects.Lease())
            ends = asked_at + renewed.document["lease_seconds"]
    if ends - time.monotonic() < MARGIN_SECONDS:
        return None
    return Attempt(won["id"], claim, won["provider_key"], ends)


def _release_claim(policy: Policy, intent_id: str, claim: str) -> Steps[Receipt]:
    # Refused if the attempt was never this claim's.
    with suppress(Refused):
        yield from _post_result(policy, intent_id, "outcome", {"claim": claim, **_NOT_STARTED})
    return (yield from operations.get(policy, intent_id))


def _first_under_its_key(policy: Policy, action: Action, reused: KeyReused) -> Steps[Receipt]:
    if not reused.intent_id:
        raise reused
    receipt = yield from operations.get(policy, reused.intent_id)
    # Another purpose is another action, whose result must not pass for this one's.
    if action.is_strict or receipt.detail.get("purpose") != action.submission["purpose"].strip():
        # A model reads this, and must not mend it by changing the key.
        reused.problem["detail"] += f" That call is {receipt.state}. Do not try it another way."
        reused.receipt = receipt
        raise reused
    logger.warning("Intent %s was repeated with other arguments, which are not used.", receipt.id)
    return receipt


def _post_result(policy: Policy, intent_id: str, verb: str, body: dict[str, Any]) -> Steps[Receipt]:
    path, row = f"/intents/{intent_id}/{verb}", subjects.Row(intent_id)
    try:
        answer = yield from call(policy, Request("POST", path, encode(body)), row)
    except OncewardError as error:
        # A proxy's own page for a body that is too large is not a `Refused`.
        is_about_the_body = isinstance(error, InvalidRequest) or not isinstance(error, Refused)
        if not is_about_the_body or body.get("result") in (None, results.NOT_KEPT):
            raise
        bare = Request("POST", path, encode({**body, "result": results.NOT_KEPT}))
        answer = yield from call(policy if isinstance(error, Refused) else Policy(0), bare, row)
    return Receipt.read(answer.document)
