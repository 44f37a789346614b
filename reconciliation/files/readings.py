"""Reading a table's lines as a provider's records."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.utils import timezone

from ledger.errors import Invalid, printable
from ledger.intake import submissions
from reconciliation.files import amounts, columns, dates, exports
from reconciliation.files.tables import Table
from reconciliation.models import Finding

MAX_STATUSES = 50

_DECIMALS = re.compile(r"[.,]\d{1,2}(?!\d)")


@dataclass(frozen=True)
class Reading:
    """How to read a table. Whatever is left out is guessed, except the order of a date."""

    columns: dict[str, int | None] = field(default_factory=dict)
    meanings: dict[str, Finding] = field(default_factory=dict)
    date_order: str = ""
    # For times that state none. Otherwise UTC in a recognised export, and the console's in others.
    zone: tzinfo | None = None
    decimal_mark: str = ""


class Record(NamedTuple):
    line: int
    identifier: str
    status: str
    finding: Finding
    recipient: str
    provider_id: str
    at: datetime | None
    subject: str = ""
    about: str = ""
    amount: Decimal | None = None
    currency: str = ""
    has_decimals: bool = False
    # Another column says the opposite of its status.
    contradicted_by: int | None = None

    @property
    def has_failed(self) -> bool:
        return self.finding == Finding.NOT_ACCEPTED or columns.says_failed(self.status)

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
    export = exports.recognise(table)
    guess = export.guess if export else columns.guess
    guessed = guess(table.header, [cells for _, cells in table.lines[:2000]])
    return {role: at for role, at in {**guessed, **reading.columns}.items() if at is not None}


def export_for(role: str, table: Table, chosen: dict[str, int]) -> exports.Export | None:
    """What is known of an export's column does not hold for one that a person chose instead."""
    export = exports.recognise(table)
    if (
        export
        and role in chosen
        and columns.plain(table.header[chosen[role]]) in export.roles.get(role, "").split()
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
    # What was said of every line, while there was no column, is not said of a blank cell.
    said = {status: m for status, m in reading.meanings.items() if status or at is None}
    return {s: (said.get(s) or meaning(s), n) for s, n in sorted(seen.items())}


def zone_of(table: Table, reading: Reading) -> tzinfo:
    is_recognised = export_for("time", table, chosen_columns(table, reading))
    return reading.zone or (ZoneInfo("UTC") if is_recognised else timezone.get_current_timezone())


def cautions(table: Table, reading: Reading, found: list[Record]) -> Iterator[str]:
    chosen = chosen_columns(table, reading)
    if "time" not in chosen:
        yield (
            "No column is read as the time, so the age of its lines could not be checked. An old "
            "line with the same key or reference would be taken for today's row."
        )
    elif without_a_time := sum(record.at is None for record in found):
        yield (
            f"Lines with no readable time: {without_a_time:,}. Their age could not be checked, so "
            "a key or reference on them proves nothing."
        )
    if "recipient" not in chosen:
        yield "No column is read as the recipient, so recipients could not be checked."
    contradicted = Counter((r.contradicted_by, r.finding) for r in found)
    for (at, finding), count in contradicted.items():
        if at is not None:
            other, own = table.header[at], table.header[chosen["status"]]
            yield (
                f"The column '{other}' says refused or failed on lines that '{own}' calls "
                "accepted. Is that the right status?"
                if finding == Finding.ACCEPTED
                else f"The column '{other}' says accepted on lines that '{own}' calls refused "
                f"({count:,}), so they prove nothing. Is that the right status?"
            )


def left_out(chosen: Set[str], found: list[Record]) -> Iterator[str]:
    """What a comparison's figures do not cover. These words are kept with them."""
    if "amount" in chosen and (unread := [r.line for r in found if r.amount is None]):
        yield (
            f"Lines with no readable amount: {len(unread):,}, first line {unread[0]}. Their "
            "amounts were not compared, and are not in the provider's sum."
        )
    if not any(record.at for record in found):
        yield "Without times, it shows no missing rows, and no duplicates among lines with no row."


def records(table: Table, reading: Reading) -> list[Record]:
    chosen = chosen_columns(table, reading)
    if not chosen.keys() & {"identifier", "provider_id", "recipient", "about"}:
        raise Invalid.about("identifier", "no column was recognised. Say which one names the row.")
    meanings = statuses(table, reading)

    def column(role: str) -> list[str]:
        return [cells[chosen[role]] if role in chosen else "" for _, cells in table.lines]

    def beside(role: str) -> list[str]:
        export = export_for(role, table, chosen)
        names = export.beside.get(role, "").split() if export else []
        others = [at for at, name in enumerate(table.header) if columns.plain(name) in names]
        others = [at for at in others if at != chosen[role]]
        return [_joined(cells[at] for at in others) for _, cells in table.lines]

    lines = [line for line, _ in table.lines]
    zone = zone_of(table, reading)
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
    sums = amounts.read(list(zip(lines, column("amount"), strict=True)), reading.decimal_mark)
    stated = list(zip(column("currency"), column("amount"), strict=True))
    currencies = {both: amounts.currency_in(" ".join(both)) for both in set(stated)}
    found, names_any = [], any(currencies.values())
    for n, (line, cells) in enumerate(table.lines):
        own = {role: cells[at] for role, at in chosen.items()}
        finding, status = findings[n], own.get("status", "")
        # A total or a footer has neither.
        if chosen.keys() >= {"time", "amount"} and not (times[n] or status):
            continue
        # It would otherwise be taken for the other lines' currency.
        if names_any and sums[n] and stated[n][0] and not currencies[stated[n]]:
            problem = f"line {line} has '{printable(stated[n][0], 40)}'. Write a code, such as USD."
            raise Invalid.about("currency", problem)
        against = columns.contradictions(cells, finding) if status else []
        other = next((at for at in against if at not in chosen.values()), None)
        if other is not None and finding == Finding.NOT_ACCEPTED:
            # It would open the way to a retry.
            finding = Finding.INCONCLUSIVE
        record = Record(
            line,
            own.get("identifier", ""),
            status,
            finding,
            recipients[n],
            ids[n],
            times[n],
            own.get("subject", ""),
            own.get("about", ""),
            sums[n],
            currencies[stated[n]],
            has_decimals=bool(_DECIMALS.search(stated[n][1])),
            contradicted_by=other,
        )
        found.append(record)
    return found


def _joined(cells: Iterable[str]) -> str:
    return ", ".join(filter(None, cells))
