"""The dry run: what a file says about each of a channel's unknown rows. Nothing here writes."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower

from ledger import replay_cover
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.verdict import Outcome
from ledger.states import State
from reconciliation.decisions import gate
from reconciliation.imports import columns, readings
from reconciliation.imports.readings import Reading, Record
from reconciliation.imports.tables import Table
from reconciliation.incidents.duplicates import count_ids
from reconciliation.models import Case, Finding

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
    # What it could not check, and what else in the file says otherwise.
    cautions: list[str] = field(default_factory=list)

    def count(self, finding: Finding) -> int:
        return sum(result.finding == finding for result in self.results)


def dry_run(channel: Channel, table: Table, reading: Reading, *, as_of: datetime) -> DryRun:
    """`as_of` is when the file was handed in. It says nothing of any attempt that ended later."""
    records = readings.records(table, reading)
    has_times = "time" in readings.chosen_columns(table, reading)
    rows = _in_question(channel).exclude(attempts__ended_at__gt=as_of).order_by("id")
    ids = list(rows.values_list("id", flat=True))
    index = _Index(channel, records, rows, as_of if has_times else None)
    times = [record.at for record in records if record.at]
    period = (min(times), max(times)) if times else None
    results = []
    for start in range(0, len(ids), ROWS_AT_ONCE):
        some = rows.filter(id__in=ids[start : start + ROWS_AT_ONCE])
        for intent in some.select_related("case").prefetch_related("attempts", "evidence"):
            intent.channel = channel
            result = _judge(intent, *index.about(intent), period=period, as_of=as_of)
            if intent.state == State.UNKNOWN or _shows_another_copy(result, intent):
                results.append(result)
    unmatched = [record for record in records if record.line not in index.used]
    without_a_time = has_times * (len(records) - len(times))
    cautions = list(readings.cautions(table, reading, without_a_time))
    return DryRun(results, len(records), unmatched, without_a_time, period, cautions)


def _in_question(channel: Channel) -> QuerySet[Intent]:
    """Unknown rows, and settled ones that went out again while in doubt: both may have arrived."""
    cases = Case.objects.filter(channel=channel).values("intent")
    rows = Intent.objects.filter(channel=channel, id__in=cases)
    resent = Q(state__in=[State.ACCEPTED, State.CLOSED], attempt_count__gt=1, erased_at=None)
    return rows.filter(Q(state=State.UNKNOWN) | resent)


def _shows_another_copy(result: Result, intent: Intent) -> bool:
    known = [(intent.result or {}).get("id") or ""]
    is_another = result.finding == Finding.ACCEPTED and count_ids([*known, result.provider_id]) > 1
    return result.several_matches or is_another


class _Index:
    def __init__(
        self,
        channel: Channel,
        records: list[Record],
        unknown: QuerySet[Intent],
        until: datetime | None,
    ) -> None:
        """`until` is when the file was handed in, or None if it has no times."""
        self._until = until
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
                is_sure = self._namesakes[name] == 1 and _fits(record, intent, self._until)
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


def _fits(record: Record, intent: Intent, until: datetime | None) -> bool:
    """Other systems reuse keys and references, so the line's recipient and time must agree."""
    named = _recipients(record)
    if named and named.isdisjoint(intent.recipient.casefold().split(", ")):
        return False
    if until is None or record.at is None:
        return until is None
    return intent.created_at - ZONE_MARGIN <= record.at <= until + ZONE_MARGIN


def _shows_several(intent: Intent, accepted: list[Record]) -> bool:
    if count_ids(record.provider_id for record in accepted) > intent.recipient.count(", ") + 1:
        return True
    # With no ids, the same thing said at two times is two copies, if two requests may have left.
    once = {r._replace(line=0) for r in accepted if columns.happens_once(r.status)}
    said = Counter((r.status.casefold(), r.recipient) for r in once if not r.provider_id)
    may_have_left = [a for a in intent.attempts.all() if a.outcome != Outcome.REFUSED]
    is_each_named = ", " not in intent.recipient or all(recipient for _, recipient in said)
    return len(may_have_left) > 1 and is_each_named and max(said.values(), default=0) > 1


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
        if _shows_several(intent, accepted):
            several = result(Finding.INCONCLUSIVE, accepted, "several records, of several copies.")
            return several._replace(several_matches=True)
        refusals = [record for record in sure if record.finding == Finding.NOT_ACCEPTED]
        if refusals and _attempts_refused(intent, refusals) >= intent.attempt_count:
            return result(Finding.INCONCLUSIVE, sure, "one says accepted, and another refused.")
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
            return result(Finding.NOT_ACCEPTED, sure, "refused, but it was found to be accepted.")
        return result(Finding.NOT_ACCEPTED, sure, f"{sure[0].status[:60]}.")
    if maybe:
        return result(
            Finding.INCONCLUSIVE, maybe, "it may be this row, but nothing there is unique to it."
        )
    sent_at = [attempt.claimed_at for attempt in intent.attempts.all()]
    is_outside = period and sent_at and not period[0] <= sent_at[-1] <= period[1]
    outside = " It was sent outside the period that the file's rows span." if is_outside else ""
    return Result(Judged.of(intent), Finding.NOTHING_FOUND, f"It is not in the file.{outside}")
