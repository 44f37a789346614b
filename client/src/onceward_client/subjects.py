"""Checking that a response is about the row, lease or batch that its request was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

# A channel with `key_from` makes such a key, whatever key the caller gave.
_FROM_VALUES = "v2:"


class Subject:
    def matches(self, answer: Any) -> bool:
        """May raise `LookupError`, `TypeError` or `ValueError` for an answer of another shape."""
        return True

    def matches_with_its_id(self, answer: Any) -> bool:
        """For an answer that came with the request's id."""
        return self.matches(answer)


@dataclass(frozen=True)
class Row(Subject):
    intent_id: str

    def matches(self, answer: Any) -> bool:
        return UUID(answer["id"]) == UUID(self.intent_id)


class Lease(Subject):
    def matches(self, answer: Any) -> bool:
        return "id" not in answer and isinstance(answer["lease_seconds"], int | float)


@dataclass(frozen=True)
class Submission(Subject):
    channel: str
    key: str | None
    reference: str
    purpose: str

    @classmethod
    def of(cls, fields: Mapping[str, Any], key: str | None) -> "Submission":
        reference, purpose = (str(fields.get(n) or "").strip() for n in ("reference", "purpose"))
        return cls(fields["channel"], key, reference, purpose)

    def matches(self, answer: Any) -> bool:
        if answer["channel"] != self.channel:
            return False
        if answer["key"].startswith(_FROM_VALUES) or answer["key"] == self.key:
            return True
        # A receipt cannot show what its key was made from. A row's detail can.
        return self.key is None and ("reference" not in answer or self.is_twin_of(answer))

    def matches_with_its_id(self, answer: Any) -> bool:
        # A look-alike can be given the answer of a row under another key.
        return isinstance(answer["key"], str)

    def is_twin_of(self, row: Mapping[str, Any]) -> bool:
        return (row["reference"] or "", row["purpose"] or "") == (self.reference, self.purpose)


@dataclass(frozen=True)
class Batch(Subject):
    items: Sequence[Submission]

    def matches(self, answer: Any) -> bool:
        pairs = zip(self.items, answer["items"], strict=True)
        return all("code" in outcome or item.matches(outcome) for item, outcome in pairs)

    def matches_with_its_id(self, answer: Any) -> bool:
        return len(answer["items"]) == len(self.items)


@dataclass(frozen=True)
class Page(Subject):
    filters: Mapping[str, str]

    def matches(self, answer: Any) -> bool:
        # These are the filters whose values a receipt shows.
        shown = [name for name in ("key", "channel") if self.filters.get(name)]
        agree = all(row[name] == self.filters[name] for row in answer["items"] for name in shown)
        return agree and "next_cursor" in answer
