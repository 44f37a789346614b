"""Redacting a reply before it is stored or passed on: listed headers only, and no secrets."""

import codecs
from collections.abc import Mapping, Sequence
from urllib.parse import quote

# A shorter one would match ordinary words, and show itself by the gaps that it left.
SHORTEST_SECRET = 8
MAX_HEADER_LENGTH = 2048

HEADERS = frozenset(
    {
        # What the body is.
        "content-type",
        "content-encoding",
        "content-language",
        "content-disposition",
        # What was made, and where.
        "location",
        "content-location",
        "operation-location",
        "etag",
        "last-modified",
        "link",
        "x-page",
        "x-per-page",
        "x-next-page",
        "x-prev-page",
        "x-total",
        "x-total-pages",
        # When to come back.
        "retry-after",
        "ratelimit",
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        # What the provider's support will ask for.
        "request-id",
        "x-request-id",
        "x-correlation-id",
        "x-message-id",
        "x-amzn-requestid",
        "x-amz-request-id",
        "x-ms-request-id",
        "x-github-request-id",
        "x-slack-req-id",
        "twilio-request-id",
        "original-request",
        "idempotent-replayed",
        "stripe-version",
    }
)


def headers(received: Mapping[str, str], secrets: Sequence[str] = ()) -> dict[str, str]:
    """A value that is too long or not printable is left out: half an address is a wrong one."""
    return {
        name: text(value, secrets)
        for name, value in received.items()
        if name in HEADERS and len(value) <= MAX_HEADER_LENGTH and value.isprintable()
    }


def text(received: str, secrets: Sequence[str]) -> str:
    for secret in _spellings(secrets):
        received = received.replace(secret, "[secret]")
    return received


def body(received: bytes, secrets: Sequence[str]) -> bytes:
    for secret in _spellings(secrets):
        received = received.replace(secret.encode(), b"[secret]")
    return received


def is_text(received: bytes, *, is_whole: bool) -> bool:
    """Whether it is UTF-8 that PostgreSQL can store. A cut may fall inside its last character."""
    try:
        codecs.utf_8_decode(received, "strict", is_whole)
    except UnicodeDecodeError:
        return False
    return b"\0" not in received


def _spellings(secrets: Sequence[str]) -> list[str]:
    """As written, in an address, and in JSON. Longest first, since one may hold another."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= SHORTEST_SECRET
        for spelling in (secret, quote(secret, safe=""), secret.replace("/", "\\/"))
    }
    return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))
