"""One call to Onceward: the same request is retried until its own response arrives."""

import random
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from onceward_client import subjects
from onceward_client.connections import REQUEST_ID, CrossedAnswer, Request
from onceward_client.errors import NotFound, Refused, Unreachable, refusal

LONGEST_BACKOFF_SECONDS = 5
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_CROSSED = "what came was not the answer to this request"

Result = TypeVar("Result")
# An operation yields a request or a number of seconds to sleep. It is sent the response, or the
# error that came instead.
Steps = Generator[Request | float, Any, Result]


@dataclass(frozen=True)
class Policy:
    retry_for: float


@dataclass(frozen=True)
class Answer:
    document: Any
    replayed: bool
    # Whether it came with this request's id. A proxy may drop that, and 0.2.0 never gives it.
    has_id: bool
    # Whether an earlier try may have been taken, though no answer came.
    after_silence: bool = False


def call(policy: Policy, asking: Request, subject: subjects.Subject) -> Steps[Answer]:
    """Raises Onceward's refusal, or `Unreachable` when the time is up."""
    give_up_at, backoff, after_silence = time.monotonic() + policy.retry_for, 0.1, False
    while True:
        response = yield asking
        pause = backoff * random.uniform(0.5, 1)
        if not isinstance(response, httpx.Response):
            why = _CROSSED if isinstance(response, CrossedAnswer) else type(response).__name__
        elif response.status_code >= 500 or response.status_code in (408, 429):
            why = f"status {response.status_code}"
            if (asked := response.headers.get("Retry-After", "")).isdecimal():
                pause = float(asked)
        elif after_silence and response.status_code in (401, 403, 404):
            raise Unreachable(
                f"A retry met status {response.status_code}. "
                "Onceward may have taken an earlier try."
            )
        elif answer := (yield from _checked(policy, response, subject)):
            if not response.is_success:
                raise refusal(answer.document)
            return replace(answer, after_silence=after_silence)
        else:
            why = _CROSSED
        if time.monotonic() + pause > give_up_at:
            raise Unreachable(f"Onceward gave no answer ({why}). It may have taken the request.")
        after_silence |= asking.method != "GET" and not isinstance(response, _NEVER_LEFT)
        yield pause
        backoff = min(backoff * 2, LONGEST_BACKOFF_SECONDS)


def read_row(policy: Policy, intent_id: str) -> Steps[dict[str, Any]]:
    asking = Request("GET", f"/intents/{quote(intent_id, '')}")
    return dict((yield from call(policy, asking, subjects.Row(intent_id))).document)


def _checked(
    policy: Policy, response: httpx.Response, subject: subjects.Subject
) -> Steps[Answer | None]:
    """None if it is about something else, or cannot be read."""
    kind = "application/json" if response.is_success else "application/problem+json"
    if not response.headers.get("Content-Type", "").startswith(kind):
        raise Unreachable(
            f"Something other than Onceward answered, with status {response.status_code}."
        )
    with suppress(LookupError, TypeError, ValueError, AttributeError, Refused):
        headers, document = response.headers, response.json()
        answer = Answer(document, "Idempotent-Replayed" in headers, REQUEST_ID in headers)
        matches = subject.matches_with_its_id if answer.has_id else subject.matches
        is_own = matches(document) if response.is_success else refusal(document).code
        if is_own and not answer.has_id and isinstance(subject, subjects.Submission):
            is_own = yield from _names_its_row(policy, document, subject)
        return answer if is_own else None
    return None


def _names_its_row(policy: Policy, document: Any, subject: subjects.Submission) -> Steps[bool]:
    """With no request id, only the row itself can show whose it is."""
    if (code := document.get("code")) is None:
        return subject.key is not None or subject.matches(
            (yield from read_row(policy, document["id"]))
        )
    try:
        row = yield from read_row(policy, document["intent"])
    except (KeyError, NotFound):
        # It names no row, or a twin on a channel that this token may not read.
        return True
    return subject.is_twin_of(row) if code.startswith("twin_") else subject.matches(row)
