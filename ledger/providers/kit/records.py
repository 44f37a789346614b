"""Asking a provider's own records about an intent."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from ledger.formats.money import Amount
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline

# The name under which an intent's id travels as a tag, a variable or metadata.
TAG = "onceward_intent"
MAX_PAGES = 50
DEFAULT_WAIT_SECONDS = 10.0

Item = TypeVar("Item")


@dataclass(frozen=True)
class Query:
    intent_id: str
    provider_key: str
    # Ids that a reply or a person has suggested. One counts only if its record bears our tag.
    provider_ids: list[str]
    body: bytes = field(repr=False)
    since: datetime
    until: datetime


@dataclass(frozen=True)
class Match:
    """A record that bears this intent's own tag or key."""

    provider_id: str
    reply: str = field(repr=False)

    @classmethod
    def of(cls, provider_id: object, record: dict[str, Any]) -> "Match":
        if type(provider_id) not in (str, int) or provider_id == "":
            raise LookUpFailed("A matching record has no id.")
        return cls(str(provider_id), json.dumps(record))


@dataclass(frozen=True)
class Found:
    source: str
    matches: list[Match] = field(default_factory=list)
    # Why an answer with no match is not simply empty: a lookalike, or a record that says little.
    doubt: str = ""
    # The records could not be read at all.
    has_failed: bool = False


@dataclass(frozen=True)
class Listed:
    """One of the provider's records, whoever asked for it."""

    provider_id: str
    at: datetime | None
    status: str
    amount: Amount | None
    tag: str
    customer: str
    # The id of what it acts on, such as the charge that it refunds.
    about: str


class LookUpFailed(Exception):
    """The records could not be read. That says nothing about the intent."""


class NotAllowed(LookUpFailed):
    """These credentials cannot read them, so asking again is no use."""


class RateLimited(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass
class Reader:
    """Paces one round of look-ups, and lets its rows share the pages that they scan.

    Several threads can read through one. Once the provider says wait, none of them asks again.
    """

    per_second: float
    timeout_seconds: float
    # The span of every row in the round, for scans that take one.
    since: datetime
    until: datetime
    ends: Deadline
    shares_pages: bool = True
    _pages: dict[tuple[str, bytes | None], dict[str, Any] | None] = field(default_factory=dict)
    _next_at: float = 0.0
    _told_to_wait: float = 0.0
    _pacing: threading.Lock = field(default_factory=threading.Lock)
    _fetching: dict[tuple[str, bytes | None], threading.Lock] = field(default_factory=dict)

    def read(self, request: web.Request, *, absent: tuple[int, ...] = ()) -> dict[str, Any] | None:
        """The JSON object there, or None for one of the statuses that mean `absent`."""
        if not self.shares_pages:
            return self._fetch(request, absent)
        address = (request.url, request.body)
        with self._fetching.setdefault(address, threading.Lock()):
            if address not in self._pages:
                self._pages[address] = self._fetch(request, absent)
        return self._pages[address]

    def page(self, request: web.Request, items: str) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """A page's records, and the page itself."""
        document = self.read(request) or {}
        records = document.get(items, "absent") or []
        if not isinstance(records, list):
            raise LookUpFailed("The provider's answer was not a list of records.")
        return [record for record in records if isinstance(record, dict)], document

    def _wait_for_a_slot(self) -> None:
        with self._pacing:
            if not self._told_to_wait:
                slot = max(self._next_at, time.monotonic())
                time.sleep(max(0.0, slot - time.monotonic()))
                self._next_at = slot + 1 / self.per_second
        if self._told_to_wait:
            raise RateLimited(self._told_to_wait)

    def _fetch(self, request: web.Request, absent: tuple[int, ...]) -> dict[str, Any] | None:
        if self.ends.has_passed:
            raise LookUpFailed("The provider's records took too long to read.")
        self._wait_for_a_slot()
        try:
            response = web.exchange(request, Deadline.after(self.timeout_seconds))
        except web.NoAnswer as silence:
            raise LookUpFailed(f"No answer came: {silence}.") from None
        if response.is_rate_limited:
            seconds = response.retry_after_seconds or DEFAULT_WAIT_SECONDS
            self._told_to_wait = max(self._told_to_wait, seconds)
            raise RateLimited(self._told_to_wait)
        if response.status in absent:
            return None
        if response.status != 200:
            kind = NotAllowed if response.status in (401, 403, 404) else LookUpFailed
            raise kind(f"The provider answered {response.status}.")
        return response.json()


def too_many_pages() -> LookUpFailed:
    return LookUpFailed(f"The search was given up after {MAX_PAGES} pages.")


def so_far(scan: Iterable[Item]) -> tuple[list[Item], str]:
    """What a scan found, and why it stopped early if it did. An early match is still a match."""
    found = []
    try:
        for item in scan:
            found.append(item)
    except LookUpFailed as failure:
        return found, str(failure)
    return found, ""
