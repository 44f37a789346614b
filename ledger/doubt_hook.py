"""The hook by which `reconciliation` learns of doubt and failure, in the same transaction."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import UUID

from ledger.models import Attempt


class Kind(enum.Enum):
    # In any way that could begin or end a case. A claim or a plain acceptance is not announced.
    MOVED = enum.auto()
    BECAME_UNKNOWN = enum.auto()
    LATE_ANSWER = enum.auto()
    # A caller must not now be told that these rows failed.
    NO_LONGER_FAILED = enum.auto()


@dataclass(frozen=True)
class Change:
    """The caller holds the row lock of every intent named."""

    kind: Kind
    intent_ids: Sequence[UUID]
    attempt: Attempt | None = None
    previous_state: str = ""
    # The name of whoever made the change, where that may be a person.
    by: str = ""


_handler: Callable[[Change], None] | None = None


def register(handler: Callable[[Change], None]) -> None:
    global _handler
    _handler = handler


def moved(intent_ids: Sequence[UUID], by: str = "") -> None:
    announce(Change(Kind.MOVED, intent_ids, by=by))


def announce(change: Change) -> None:
    if _handler is None:
        raise RuntimeError("Nothing is registered to open cases, so no row may fall into doubt.")
    if change.intent_ids:
        _handler(change)
