"""The dry run: what a file says about each of a channel's unknown rows. Nothing here writes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower

from ledger import replay_cover
from ledger.models import Attempt, Channel, Intent
from ledger.states import State
from reconciliation.decisions import gate
from reconciliation.imports import columns, readings
from reconciliation.imports.readings import Reading, Record
from reconciliation.imports.tables import Table
from reconciliation.models import Finding

ROWS_AT_ONCE = 1000
# A file's times may be read in the wrong zone.
ZONE_MARGIN = timedelta(hours=26)
OUTCOMES = {
    Finding.ACCEPTED: "Matched, and accepted",
    Finding.NOT_ACCEPTED: "Matched, and proven not accepted",
    Finding.INCONCLUSIVE: "Ambiguous",
    Finding.NOTHING_FOUND: "Not in the file",
}


class Judged(NamedTuple):
    """A row as it stood. There may be too many to keep each with its attempts and evidence."""

    id: UUID
    title: str
    version: int
    attempt_count: int

    @classmethod
    def of(cls, intent: Intent) -> "Judged":
        return cls(intent.id, intent.title, intent.version, intent.attempt_count)


class Result(NamedTuple):
    intent: Judged
    finding: Finding
    note: str
    provider_id: str = ""
    several_matches: bool = False


@dataclass(frozen=True)
class DryRun:
    results: list[Result]
    records: int
    unmatched: list[Record]
    without_a_time: int
    period: tuple[datetime, datetime] | None

    def count(self, finding: Finding) -> int:
        return sum(result.finding == finding for result in self.results)


def dry_run(channel: Channel, table: Table, reading: Reading, *, as_of: datetime) -> DryRun:
    """`as_of` is when the file was handed in. It says nothing of any attempt that ended later."""
    records = readings.records(table, reading)
    rows = Intent.objects.filter(channel=channel, state=State.UNKNOWN)
    rows = rows.exclude(attempts__ended_at__gt=as_of).order_by("id")
    ids = list(rows.values_list("id", flat=True))
    index = _Index(channel, records, rows)
    times = [record.at for record in records if record.at]
    period = (min(times), max(times)) if times else None
    results = []
    for start in range(0, len(ids), ROWS_AT_ONCE):
        some = rows.filter(id__in=ids[start : start + ROWS_AT_ONCE])
        for intent in some.select_related("case").prefetch_related("attempts", "evidence"):
            intent.channel = channel
            results.append(_judge(intent, *index.about(intent), period=period, as_of=as_of))
    has_times = "time" in readings.chosen_columns(table, reading)
    unmatched = [record for record in records if record.line not in index.used]
    return DryRun(results, len(records), unmatched, has_times * (len(records) - len(times)), period)


class _Index:
    def __init__(self, channel: Channel, records: list[Record], unknown: QuerySet[Intent]) -> None:
        self.used: set[int] = set()
        self._by: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in records:
            ids = {found.lower() for found in columns.INTENT_ID.findall(record.identifier)}
            names = [("id", found) for found in ids] or [("name", record.identifier.casefold())]
            if not ids:
                names += [("provider_id", record.provider_id), ("recipient", record.recipient)]
            for name in names:
                if name[1]:
                    self._by[name].append(record)
        # A key or reference is a sure match only if no other row sent there goes by it.
        known_as = chain.from_iterable(unknown.values_list("key", "reference"))
        named = {word for word in known_as if ("name", word.casefold()) in self._by}
        self._namesakes: Counter[str] = Counter()
        if named:
            wanted = [name.lower() for name in named]
            rows = _sent_to_the_same_place(channel, unknown).alias(
                k=Lower("key"), r=Lower("reference")
            )
            for key, reference in rows.filter(Q(k__in=wanted) | Q(r__in=wanted)).values_list(
                "key", "reference"
            ):
                self._namesakes.update({key.casefold(), reference.casefold()})

    def about(self, intent: Intent) -> tuple[list[Record], list[Record]]:
        """The records that surely are this row's, and those that only might be."""
        sure = [*self._find("id", str(intent.id))]
        maybe: list[Record] = []
        for attempt in intent.attempts.all():
            sure += self._find("provider_id", attempt.provider_id)
        for name in {intent.key.casefold(), intent.reference.casefold()}:
            for record in self._find("name", name):
                is_sure = self._namesakes[name] == 1 and _fits(record, intent)
                (sure if is_sure else maybe).append(record)
        for recipient in intent.recipient.casefold().split(", "):
            maybe += self._find("recipient", recipient)[:3]
        self.used.update(record.line for record in sure or maybe)
        return list(dict.fromkeys(sure)), list(dict.fromkeys(maybe))

    def _find(self, kind: str, value: str) -> list[Record]:
        return self._by.get((kind, value), [])


def _sent_to_the_same_place(channel: Channel, unknown: QuerySet[Intent]) -> QuerySet[Intent]:
    theirs = Attempt.objects.filter(intent__in=unknown).order_by()
    addresses = list(theirs.values_list("address", flat=True).distinct())
    there = Attempt.objects.filter(intent=OuterRef("id"), address__in=addresses)
    return Intent.objects.filter(Q(channel=channel) | Exists(there))


def _fits(record: Record, intent: Intent) -> bool:
    """Other systems reuse keys and references, so the line's recipient and time must agree."""
    named = _recipients(record)
    if named and named.isdisjoint(intent.recipient.casefold().split(", ")):
        return False
    return record.at is None or record.at >= intent.created_at - ZONE_MARGIN


def _recipients(record: Record) -> set[str]:
    return {record.recipient, *re.split(r"[\s,;<>]+", record.recipient)} - {""}


def _attempts_refused(intent: Intent, refusals: list[Record]) -> int:
    """A line speaks for one attempt, and for the recipients that it names. A copy adds nothing."""
    distinct = {record._replace(line=0) for record in refusals}
    recipients = intent.recipient.casefold().split(", ")
    if len(recipients) == 1:
        return min(Counter(record.recipient for record in distinct).values())
    named = Counter(chain.from_iterable(map(_recipients, distinct)))
    return min(named[recipient] for recipient in recipients)


def _judge(
    intent: Intent,
    sure: list[Record],
    maybe: list[Record],
    *,
    period: tuple[datetime, datetime] | None,
    as_of: datetime,
) -> Result:
    def result(
        finding: Finding, records: list[Record], words: str, provider_id: str = ""
    ) -> Result:
        lines = ", ".join(str(record.line) for record in records[:5])
        return Result(Judged.of(intent), finding, f"Line {lines}: {words}", provider_id)

    if accepted := [record for record in sure if record.finding == Finding.ACCEPTED]:
        ids = {record.provider_id for record in accepted} - {""}
        if len(ids) > max(1, intent.recipient.count(", ") + 1):
            several = result(Finding.INCONCLUSIVE, accepted, "several records with different ids.")
            return several._replace(several_matches=True)
        words = f"{accepted[0].status[:60] or 'listed'}."
        return result(Finding.ACCEPTED, accepted, words, accepted[0].provider_id)
    if any(record.finding != Finding.NOT_ACCEPTED for record in sure):
        return result(
            Finding.INCONCLUSIVE, sure, "the status does not say whether it was accepted."
        )
    if sure:
        refused = _attempts_refused(intent, sure)
        if refused < intent.attempt_count or replay_cover.may_lack_attempts(intent):
            return result(
                Finding.INCONCLUSIVE, sure, "refused, but not for every attempt and recipient."
            )
        if as_of < replay_cover.settles_at(intent):
            return result(
                Finding.INCONCLUSIVE, sure, "refused, but the settle time has not passed."
            )
        standing = gate.standing_evidence(intent)
        if standing and standing.finding == Finding.ACCEPTED:
            return result(Finding.INCONCLUSIVE, sure, "refused, but it was found to be accepted.")
        return result(Finding.NOT_ACCEPTED, sure, f"{sure[0].status[:60]}.")
    if maybe:
        return result(
            Finding.INCONCLUSIVE, maybe, "it may be this row, but nothing there is unique to it."
        )
    sent_at = [attempt.claimed_at for attempt in intent.attempts.all()]
    is_outside = period and sent_at and not period[0] <= sent_at[-1] <= period[1]
    outside = " It was sent outside the period that the file's rows span." if is_outside else ""
    return Result(Judged.of(intent), Finding.NOTHING_FOUND, f"It is not in the file.{outside}")
