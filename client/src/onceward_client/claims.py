"""The steps of an attempt that the caller makes itself: claim it, and report on it."""

import logging
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from onceward_client import operations, results
from onceward_client.errors import (
    InvalidRequest,
    KeyReused,
    OncewardError,
    Refused,
)
from onceward_client.operations import Policy, Request, Steps, _call, _encode, _key_header
from onceward_client.shapes import Key, Receipt

logger = logging.getLogger(__name__)

# With less of its lease left than this, an attempt is not started.
MARGIN_SECONDS = 0.5
_NOT_STARTED = {"outcome": "refused", "temporary": True, "error": "The caller never started it."}


@dataclass(frozen=True)
class Action:
    key: Key
    submission: dict[str, Any] = field(repr=False)
    # Whether the same key with other arguments is an error, and not a repeat.
    is_strict: bool = False


@dataclass(frozen=True)
class Attempt:
    intent_id: str
    claim: str = field(repr=False)
    provider_key: str
    # On the monotonic clock, and never later than the server's own end.
    lease_ends: float


def take(policy: Policy, action: Action, wait_for: float) -> Steps[Attempt | Receipt]:
    """An attempt to start now, or else the row once it is settled or unknown, or time is up."""
    give_up_at, pause = time.monotonic() + wait_for, 0.05
    headers = _key_header(action.key) | {"Prefer": "respond-async"}
    claim = secrets.token_urlsafe(24)
    while True:
        asking = Request("POST", "/claims", _encode({**action.submission, "claim": claim}), headers)
        asked_at, reused = time.monotonic(), None
        try:
            response = yield from _call(policy, asking)
        except KeyReused as error:
            receipt, reused = (yield from _first_under_its_key(policy, action, error)), error
        else:
            answer = response.json()
            receipt, is_won = Receipt.read(answer), answer["next_action"] == "perform"
            if is_won and (attempt := (yield from _start(policy, answer, claim, asked_at))):
                return attempt
            # A try whose reply was lost may have won a lease that has since run out.
            may_have_won = response.extensions["after_silence"] and receipt.state in (
                "in_flight",
                "unknown",
            )
            if is_won or may_have_won:
                receipt = yield from _give_back(policy, receipt.id, claim)
                claim = secrets.token_urlsafe(24)
        # Reading the row, unlike claiming it, is not logged as a repeat.
        while receipt.state == "in_flight" and (left := give_up_at - time.monotonic()) > 0:
            yield min(pause := min(pause * 1.5, 1), left)
            receipt = yield from operations.get(policy, receipt.id)
        if receipt.state == "queued" and reused:
            # The row waits for the arguments that it records, and these are others.
            raise reused
        if receipt.state != "queued" or (left := give_up_at - time.monotonic()) <= 0:
            return receipt
        yield min(pause := min(pause * 1.5, 2), left)


def report(policy: Policy, attempt: Attempt, outcome: dict[str, Any]) -> Steps[None]:
    """Left undelivered, the lease runs out and the row is unknown, which is safe."""
    try:
        path = f"/intents/{attempt.intent_id}/outcome"
        yield from _post_result(policy, path, {"claim": attempt.claim, **outcome})
    except OncewardError as error:
        logger.warning(
            "Intent %s ended %s, but the report was not delivered (%s). It will be unknown.",
            attempt.intent_id,
            outcome["outcome"],
            error.code if isinstance(error, Refused) else type(error).__name__,
        )


def found(policy: Policy, intent_id: str, result: Any) -> Steps[Receipt]:
    return (yield from _post_result(policy, f"/intents/{intent_id}/found", {"result": result}))


def _start(
    policy: Policy, won: dict[str, Any], claim: str, asked_at: float
) -> Steps[Attempt | None]:
    """A lease is counted from before it was asked for, since its reply may have been held up."""
    ends = asked_at + won["lease_seconds"]
    if ends - time.monotonic() < max(won["lease_seconds"] / 2, 2 * MARGIN_SECONDS):
        renewing = Request("POST", f"/intents/{won['id']}/heartbeat", _encode({"claim": claim}))
        asked_at = time.monotonic()
        with suppress(OncewardError):
            ends = asked_at + (yield from _call(policy, renewing)).json()["lease_seconds"]
    if ends - time.monotonic() < MARGIN_SECONDS:
        return None
    return Attempt(won["id"], claim, won["provider_key"], ends)


def _give_back(policy: Policy, intent_id: str, claim: str) -> Steps[Receipt]:
    # Refused if the attempt was never this claim's.
    with suppress(Refused):
        path = f"/intents/{intent_id}/outcome"
        yield from _post_result(policy, path, {"claim": claim, **_NOT_STARTED})
    return (yield from operations.get(policy, intent_id))


def _first_under_its_key(policy: Policy, action: Action, reused: KeyReused) -> Steps[Receipt]:
    if action.is_strict or not reused.intent_id:
        raise reused
    receipt = yield from operations.get(policy, reused.intent_id)
    # Another purpose is another action, whose result must not pass for this one's.
    if receipt.detail.get("purpose") != action.submission["purpose"].strip():
        raise reused
    logger.warning("Intent %s was repeated with other arguments, which are not used.", receipt.id)
    return receipt


def _post_result(policy: Policy, path: str, body: dict[str, Any]) -> Steps[Receipt]:
    try:
        response = yield from _call(policy, Request("POST", path, _encode(body)))
    except OncewardError as error:
        # A proxy's own page for a body that is too large is not a `Refused`.
        is_about_the_body = isinstance(error, InvalidRequest) or not isinstance(error, Refused)
        if not is_about_the_body or body.get("result") in (None, results.NOT_KEPT):
            raise
        bare = Request("POST", path, _encode({**body, "result": results.NOT_KEPT}))
        response = yield from _call(policy if isinstance(error, Refused) else Policy(0), bare)
    return Receipt.read(response.json())
