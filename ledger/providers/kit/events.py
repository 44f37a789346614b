"""Providers' webhook events, and the checks that every such request must pass."""

import base64
import enum
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ledger.providers.kit import foreign_json

FRESH_SECONDS = 300


class Delivery(enum.StrEnum):
    DELIVERED = "delivered"
    BOUNCED = "bounced"
    COMPLAINED = "complained"
    # The provider took it, and then did not carry it out. A bounce, by contrast, was sent.
    FAILED = "failed"


class Forged(Exception):
    """The request did not prove that the provider sent it, just now."""


class Unreadable(Exception):
    """The request is not in the provider's format."""


@dataclass(frozen=True)
class Inbound:
    # Looked up without regard to letter case.
    headers: Mapping[str, str]
    body: bytes = field(repr=False)

    def header(self, name: str) -> str:
        return self.headers.get(name, "")

    def json(self) -> Any:
        try:
            return foreign_json.load(self.body)
        except ValueError as error:
            raise Unreadable(f"The body {error}.") from None


@dataclass(frozen=True)
class ProviderEvent:
    id: str
    kind: str
    # The intent's id as it came back. Empty for what was not sent through Onceward.
    tag: str
    provider_id: str
    proves_acceptance: bool
    record: Any = field(repr=False)
    at: datetime | None = None
    delivery: Delivery | None = None
    recipient: str = field(default="", repr=False)
    # Why it failed, in the provider's words, which may name a person.
    reason: str = field(default="", repr=False)
    # Where a signature does not cover the event: what it does cover, to be accepted only once.
    nonce: str = ""


def require_match(expected: str, *offered: str) -> None:
    wanted = expected.encode()
    if not any(hmac.compare_digest(wanted, one.encode(errors="replace")) for one in offered):
        raise Forged("The signature or credential is wrong.")


def require_fresh(timestamp: object, seconds: float = FRESH_SECONDS) -> None:
    try:
        is_fresh = abs(time.time() - float(str(timestamp))) <= seconds
    except ValueError:
        is_fresh = False
    if not is_fresh:
        raise Forged("The timestamp is missing or too far from now.")


def require_password(request: Inbound, secret: str) -> None:
    """Basic authentication. The secret is the password, or the user, a colon and the password."""
    scheme, _, encoded = request.header("Authorization").partition(" ")
    try:
        credentials = base64.b64decode(encoded).decode() if scheme.lower() == "basic" else ""
    except ValueError:
        credentials = ""
    require_match(secret, credentials, credentials.partition(":")[2])
