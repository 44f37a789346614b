"""Whether a reply is a rate limit's, and how long it asks us to wait."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

LONGEST_SECONDS = 7 * 86_400.0
# GitHub's rule for a limit that names no time.
UNSTATED_SECONDS = 60.0

_PREFIXES = ("x-ratelimit-", "x-rate-limit-", "ratelimit-")
_WORDS = re.compile(rb"rate.?limit|abuse detection", re.IGNORECASE)
_GITHUBS_WORDS = re.compile(rb"secondary rate limit|API rate limit exceeded")
# The IETF's draft puts both numbers in one header: `"default";r=0;t=30`.
_SPENT_POLICY = re.compile(r"\b(?:r|remaining)=0[;,] ?(?:t|reset)=([0-9]+)")
_BODY_BYTES = 4096


def is_reached(status: int, headers: Mapping[str, str], body: bytes) -> bool:
    """GitHub and Google answer a rate limit with 403, as they do a missing permission."""
    if status != 403:
        return status == 429
    is_spent = any(headers.get(f"{prefix}remaining") == "0" for prefix in _PREFIXES)
    return is_spent or "retry-after" in headers or bool(_WORDS.search(body, 0, _BODY_BYTES))


def wait_seconds(status: int, headers: Mapping[str, str], body: bytes) -> float | None:
    """The longest wait that the reply asks for."""
    # A time is measured on the server's own clock, which may not be ours.
    now = _date(headers.get("date", "")) or time.time()
    retry_after = headers.get("retry-after", "")
    until = _date(retry_after)
    waits = [until - now if until else _number(retry_after)]
    is_limited = is_reached(status, headers, body)
    if is_limited:
        waits += [_until_reset(headers, prefix, now) for prefix in _PREFIXES]
        waits += map(_number, _SPENT_POLICY.findall(headers.get("ratelimit", "")))
    if stated := [seconds for seconds in waits if seconds is not None]:
        return min(max(0.0, *stated), LONGEST_SECONDS)
    is_githubs = "x-github-request-id" in headers or _GITHUBS_WORDS.search(body, 0, _BODY_BYTES)
    return UNSTATED_SECONDS if is_limited and (is_githubs or status == 403) else None


def _until_reset(headers: Mapping[str, str], prefix: str, now: float) -> float | None:
    reset = _number(headers.get(f"{prefix}reset", ""))
    # With requests to spare, the reset is of another limit than the one that was reached.
    if reset is None or headers.get(f"{prefix}remaining", "0") != "0":
        return None
    # Servers give milliseconds since 1970, seconds since 1970, or seconds from now.
    if reset > 1e12:
        return reset / 1000 - now
    return reset - now if reset > 1e9 else reset


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else None


def _date(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None
