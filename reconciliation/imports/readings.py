"""Reading a table's lines as a provider's records."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from ledger.errors import Invalid
from reconciliation.imports import columns, dates
from reconciliation.imports.tables import Table
from reconciliation.models import Finding

MAX_STATUSES = 50


@dataclass(frozen=True)
class Reading:
    """How to read a table. Whatever is left out is guessed, except the order of a date."""

    columns: dict[str, int | None] = field(default_factory=dict)
    meanings: dict[str, Finding] = field(default_factory=dict)
    date_order: str = ""
    zone: tzinfo = UTC


class Record(NamedTuple):
    line: int
    identifier: str
    status: str
    finding: Finding
    recipient: str
    provider_id: str
    at: datetime | None


def chosen_columns(table: Table, reading: Reading) -> dict[str, int]:
    guessed = columns.guess(table.header, [cells for _, cells in table.lines[:2000]])
    return {role: at for role, at in {**guessed, **reading.columns}.items() if at is not None}


def statuses(table: Table, reading: Reading) -> dict[str, tuple[Finding, int]]:
    """Each status in the file, with its meaning and how often. With no column, it is empty."""
    at = chosen_columns(table, reading).get("status")
    seen = Counter("" if at is None else cells[at].casefold() for _, cells in table.lines)
    if len(seen) > MAX_STATUSES:
        raise Invalid.about("status", f"has more than {MAX_STATUSES} different values")
    return {s: (reading.meanings.get(s) or columns.meaning(s), n) for s, n in sorted(seen.items())}


def cautions(table: Table, reading: Reading, without_a_time: int) -> Iterator[str]:
    chosen = chosen_columns(table, reading)
    if "time" not in chosen:
        yield (
            "No column is read as the time, so the age of its lines could not be checked. An old "
            "line with the same key or reference would be taken for today's row."
        )
    if without_a_time:
        yield (
            f"Lines with no readable time: {without_a_time:,}. Their age could not be checked, so "
            "a key or reference on them proves nothing."
        )
    if "recipient" not in chosen:
        yield "No column is read as the recipient, so recipients could not be checked."
    if "status" in chosen:
        for index in columns.gainsaying([cells for _, cells in table.lines], chosen["status"]):
            yield (
                f"The column '{table.header[index]}' says refused or failed on lines that "
                f"'{table.header[chosen['status']]}' calls accepted. Is that the right status?"
            )


def records(table: Table, reading: Reading) -> list[Record]:
    chosen = chosen_columns(table, reading)
    if not chosen.keys() & {"identifier", "provider_id", "recipient"}:
        raise Invalid.about("identifier", "no column was recognised. Say which one names the row.")
    meanings = statuses(table, reading)

    def column(role: str) -> list[str]:
        return [cells[chosen[role]] if role in chosen else "" for _, cells in table.lines]

    lines = [line for line, _ in table.lines]
    times = dates.read(
        list(zip(lines, column("time"), strict=True)), reading.date_order, reading.zone
    )
    findings = [meanings[status.casefold()][0] for status in column("status")]
    recipients = [recipient.casefold() for recipient in column("recipient")]
    ids = [provider_id.strip("<>")[:255] for provider_id in column("provider_id")]
    fields = (lines, column("identifier"), column("status"), findings, recipients, ids, times)
    return [Record(*record) for record in zip(*fields, strict=True)]
