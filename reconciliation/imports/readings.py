"""Reading a table's lines as a provider's records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from ledger.errors import Invalid
from ledger.intake import submissions
from reconciliation.imports import columns, dates, exports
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
    subject: str = ""

    @property
    def names(self) -> set[str]:
        """Whatever in its recipient's cell may be an address or a customer's id."""
        words = re.split(r"[\s,;<>]+", self.recipient)
        return {self.recipient, *words, *self.addresses} - {""}

    @property
    def addresses(self) -> frozenset[str]:
        """Without display names, which may hold commas or look like addresses."""
        bare = re.sub(r'"[^"]*" ?<', "<", self.recipient)
        return mailboxes(word for word in re.split(r'[\s,;<>"\[\]{}()]+', bare) if "@" in word)


def mailboxes(addresses: Iterable[str]) -> frozenset[str]:
    return frozenset(address.casefold() for address in submissions.normalise(addresses))


def chosen_columns(table: Table, reading: Reading) -> dict[str, int]:
    export = exports.recognise(table.header)
    guess = export.guess if export else columns.guess
    guessed = guess(table.header, [cells for _, cells in table.lines[:2000]])
    return {role: at for role, at in {**guessed, **reading.columns}.items() if at is not None}


def export_for(role: str, table: Table, chosen: dict[str, int]) -> exports.Export | None:
    """What is known of an export's column does not hold for one that a person chose instead."""
    export = exports.recognise(table.header)
    if (
        export
        and role in chosen
        and columns.plain(table.header[chosen[role]]) == export.roles[role]
    ):
        return export
    return None


def statuses(table: Table, reading: Reading) -> dict[str, tuple[Finding, int]]:
    """Each status in the file, with its meaning and how often. With no column, it is empty."""
    chosen = chosen_columns(table, reading)
    at, export = chosen.get("status"), export_for("status", table, chosen)
    meaning = export.meaning if export else columns.meaning
    seen = Counter("" if at is None else cells[at].casefold() for _, cells in table.lines)
    if len(seen) > MAX_STATUSES:
        raise Invalid.about("status", f"has more than {MAX_STATUSES} different values")
    return {s: (reading.meanings.get(s) or meaning(s), n) for s, n in sorted(seen.items())}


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

    def beside(role: str) -> list[str]:
        export = export_for(role, table, chosen)
        names = export.beside.get(role, "").split() if export else []
        others = [at for at, name in enumerate(table.header) if columns.plain(name) in names]
        return [_joined(cells[at] for at in others) for _, cells in table.lines]

    lines = [line for line, _ in table.lines]
    zone = UTC if export_for("time", table, chosen) else reading.zone
    times = dates.read(list(zip(lines, column("time"), strict=True)), reading.date_order, zone)
    findings = [meanings[status.casefold()][0] for status in column("status")]
    if export := export_for("status", table, chosen):
        unsent = map(export.was_not_sent, column("status"), beside("status"))
        findings = [Finding.INCONCLUSIVE if u else f for u, f in zip(unsent, findings, strict=True)]
    named = zip(column("recipient"), beside("recipient"), strict=True)
    recipients = [_joined(cells).casefold() for cells in named]
    ids = column("provider_id")
    if export := export_for("provider_id", table, chosen):
        ids = list(map(export.id_of_the_send, ids, beside("provider_id")))
    ids = [provider_id.strip("<>")[:255] for provider_id in ids]
    fields = (lines, column("identifier"), column("status"), findings, recipients, ids, times)
    return [Record(*record) for record in zip(*fields, column("subject"), strict=True)]


def _joined(cells: Iterable[str]) -> str:
    return ", ".join(filter(None, cells))
