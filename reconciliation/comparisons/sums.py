"""Amounts on the two sides, in one unit, and their sums by currency."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ledger.formats import money
from ledger.models import Channel
from ledger.providers.kit.stripe.amounts import in_whole_units
from reconciliation.comparisons.rows import Row
from reconciliation.files.readings import Record


class Money(NamedTuple):
    value: Decimal
    currency: str

    def __str__(self) -> str:
        return money.in_words(self.value, self.currency)

    def as_json(self) -> dict[str, str]:
        return {"value": _plain(self.value), "currency": self.currency}


class Units(NamedTuple):
    """Which sides count in a currency's smallest unit, such as cents."""

    file: bool
    payloads: bool

    @classmethod
    def learn(
        cls, channel: Channel, pairs: Sequence[tuple[Row, Record]], *, may_be_cents: bool
    ) -> "Units":
        """Neither a file nor a pointer says. So take the reading on which most matches agree."""
        is_known = channel.amount_pointer == channel.adapter.amount_at
        readings = [
            cls(file, payloads)
            for file in ((False, True) if may_be_cents else (False,))
            for payloads in ((True,) if is_known else (False, True))
        ]
        return max(readings, key=lambda units: sum(not units.differ(*pair) for pair in pairs))

    def of_row(self, row: Row, usual_currency: str = "") -> Money | None:
        value, currency = row.amount, row.currency or usual_currency
        if row.units is not None:
            value = in_whole_units(row.units, currency) if self.payloads else row.units
        return None if value is None else Money(abs(value), currency)

    def of_line(self, record: Record, usual_currency: str = "") -> Money | None:
        if record.amount is None:
            return None
        # A refund may be written with a minus sign.
        value, currency = abs(record.amount), record.currency or usual_currency
        return Money(in_whole_units(value, currency) if self.file else value, currency)

    def differ(self, row: Row, record: Record) -> bool:
        ours, theirs = self.of_row(row, record.currency), self.of_line(record, row.currency)
        return bool(ours and theirs and ours != theirs)


def may_agree(row: Row, record: Record) -> bool:
    """Before the units are known."""
    return not all(Units(a, b).differ(row, record) for a in (False, True) for b in (False, True))


class Sums:
    def __init__(self) -> None:
        self._totals: defaultdict[tuple[str, str], Decimal] = defaultdict(Decimal)
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, side: str, amount: Money | None) -> None:
        if amount:
            self._totals[amount.currency, side] += amount.value
            self._counts[amount.currency, side] += 1

    def listed(self) -> list[dict[str, Any]]:
        return [
            {
                "currency": currency,
                "ledger": _plain(ledger := self._totals[currency, "ledger"]),
                "provider": _plain(provider := self._totals[currency, "provider"]),
                "difference": _plain(provider - ledger),
                "rows": self._counts[currency, "ledger"],
                "lines": self._counts[currency, "provider"],
            }
            for currency in sorted({currency for currency, _ in self._counts})
        ]


def _plain(value: Decimal) -> str:
    return f"{value.normalize():f}"
