"""Named refusals. Each `code` is public: the API returns it and programs match on it."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ValidationError


class Refusal(Exception):
    """A request that Onceward turns down. Its message is for the caller or the person."""

    code = "refused"

    def __init__(self, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.message = message
        self.facts = facts
        # For showing beside the field that it is about.
        self.problem = message

    @classmethod
    def about(cls, field: str, problem: str) -> Self:
        refusal = cls(f"{field}: {problem}", field=field)
        refusal.problem = problem
        return refusal


class Invalid(Refusal):
    code = "invalid_request"

    @classmethod
    def from_pydantic(cls, error: ValidationError, *, within: str = "") -> "Invalid":
        first = error.errors(include_input=False)[0]
        field = within + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
        field = field.lstrip(".").removesuffix(".[key]")
        return cls.about(printable(field) or "body", cls.words_for(first))

    @staticmethod
    def words_for(error: Mapping[str, Any]) -> str:
        """One of pydantic's errors, in words that follow a field's name."""
        message: str = error["msg"].removeprefix("Value error, ")
        return {
            "missing": "is required",
            "extra_forbidden": "is not a known field",
            "model_type": "must be an object with named fields",
        }.get(error["type"], re.sub(r"^(Input|String|List) should", "must", message))


class MalformedJson(Invalid):
    code = "malformed_json"


class KeyRequired(Invalid):
    code = "key_required"


class InvalidKey(Invalid):
    code = "invalid_key"


class InvalidPayload(Invalid):
    code = "invalid_payload"


class TooLarge(Refusal):
    code = "too_large"


class TooSlow(Refusal):
    code = "too_slow"


class Busy(Refusal):
    code = "unavailable"


class KeyReused(Refusal):
    code = "key_reused"


class NotFound(Refusal):
    code = "not_found"

    @classmethod
    def channel(cls, name: str) -> "NotFound":
        return cls.about("channel", f"there is no channel named '{printable(name)}'")

    @classmethod
    def intent(cls) -> "NotFound":
        return cls("There is no such intent.")


class Forbidden(Refusal):
    code = "forbidden"


class Retired(Refusal):
    code = "retired"


class Conflict(Refusal):
    """The request is well formed, but the row is not in a state to take it."""

    code = "conflict"


class TwinUnresolved(Conflict):
    code = "twin_unresolved"


class TwinRetried(Conflict):
    code = "twin_retried"


class TwinStandsIn(Conflict):
    code = "twin_stands_in"


class LeaseExpired(Conflict):
    code = "lease_expired"


class ReconciliationRequired(Conflict):
    code = "reconciliation_required"


class NotRetryable(Conflict):
    code = "not_retryable"


class NotCancellable(Conflict):
    code = "not_cancellable"


class StaleVersion(Conflict):
    code = "stale_version"


class ReplayNotCovered(Conflict):
    code = "replay_not_covered"


def printable(text: str, limit: int = 120) -> str:
    """Someone else's text, made safe to quote in a one-line message."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])


class RateLimited(Refusal):
    code = "rate_limited"
