"""Where a provider's records and the ledger differ. Nothing here writes."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median_low
from typing import Any, NamedTuple
from uuid import UUID

from ledger.formats import durations
from ledger.intake.deduplication import repeats
from ledger.models import Channel
from ledger.states import State
from reconciliation.comparisons import rows, sends
from reconciliation.comparisons.attribution import Attribution, Progress
from reconciliation.comparisons.rows import Row
from reconciliation.comparisons.sends import CLOCK_MARGIN, Source, Span
from reconciliation.comparisons.sums import Money, Sums, Units
from reconciliation.files import columns
from reconciliation.files.readings import Record
from reconciliation.models import Discrepancy, Finding
from reconciliation.models import DiscrepancyKind as Kind

# The matches from which a file's unit, zone and sorts of record are learned.
SAMPLE = 1000
# Beyond this, a file's clock is not the ledger's.
WRONG_ZONE = timedelta(minutes=25)


class Difference(NamedTuple):
    kind: Kind
    # What it is about, the same in any file that shows it.
    subject: str
    words: str
    intent: str | None
    record: Record | None
    theirs: Money | None
    ours: Money | None
    at: datetime | None

    @property
    def identity(self) -> str:
        return hashlib.sha256(f"{self.kind} {self.subject}".encode()).hexdigest()

    @property
    def line(self) -> int | None:
        return self.record.line if self.record else None

    @property
    def provider_id(self) -> str:
        return self.record.provider_id if self.record else ""

    def unsaved(self, channel: Channel) -> Discrepancy:
        found = Discrepancy(channel=channel, identity=self.identity, kind=self.kind, at=self.at)
        found.words, found.provider_id = self.words, self.provider_id
        found.intent_id = UUID(self.intent) if self.intent else None
        found.amount, found.currency = self.theirs or (None, "")
        found.ledger_amount, found.ledger_currency = self.ours or (None, "")
        return found


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    # As JSON, for the record.
    figures: dict[str, Any]


def compare(channel: Channel, source: Source, progress: Progress = lambda *_: None) -> Comparison:
    return _Run(channel, source, progress).result()


class _Run:
    def __init__(self, channel: Channel, source: Source, progress: Progress) -> None:
        self._channel, self._source, self._progress = channel, source, progress
        self._found: list[Difference] = []
        self._sums, self._cautions, self._not_compared = Sums(), list[str](), 0
        amounts = [record.amount for record in source.records if record.amount is not None]
        self._has_amounts = bool(amounts)
        currencies = {record.currency for record in source.records} - {""}
        self._currency = currencies.pop() if len(currencies) == 1 else channel.currency
        self._attribution = Attribution(channel, source, progress)
        self._unmatched = self._match_the_rest()
        matched = list(self._attribution.lines)
        sample = list(self._read(matched[:: len(matched) // SAMPLE + 1]))
        pairs = [(row, self._attribution.lines[row.id][0]) for row in sample]
        may_be_cents = not source.is_listed and not any(r.has_decimals for r in source.records)
        self._units = Units.learn(channel, pairs, may_be_cents=may_be_cents)
        shown = () if source.kinds else rows.kinds(channel, [row.id for row in sample]).values()
        self._kinds = {"", *source.kinds, *filter(None, shown)}
        self._period = source.period if self._times_agree(pairs) else None

    def result(self) -> Comparison:
        matched = self._attribution.lines
        for number, row in enumerate(self._read(matched)):
            if number % rows.AT_ONCE == 0:
                self._progress("Comparing rows", number, len(matched))
            self._compare(row, matched[row.id])
        unseen = self._find_missing()
        self._find_not_in_ledger()
        if self._units.file:
            self._cautions.append("The file's amounts are read as cents, or the like.")
        order = {kind: place for place, kind in enumerate(Kind)}
        self._found.sort(key=lambda each: (order[each.kind], each.line or 0))
        counts = Counter(each.kind for each in self._found)
        figures = {
            "lines": len(self._source.records),
            "period": [moment.isoformat() for moment in self._period or ()],
            "matched": len(matched),
            "matched_by_time": len(self._attribution.probable),
            "rows_out_of_sight": unseen,
            "lines_of_other_channels": self._attribution.of_other_channels,
            "lines_without_effect": sum(
                not self._source.is_effect(r) for r in self._source.records
            ),
            "amounts_not_compared": self._not_compared,
            "sums": self._sums.listed() if self._has_amounts else [],
            "counts": {kind.value: counts[kind] for kind in Kind},
            "cautions": [*self._source.cautions, *self._cautions],
        }
        return Comparison(self._found, figures)

    def _read(self, ids: Iterable[str]) -> Iterable[Row]:
        return rows.read(self._channel, ids, with_amounts=self._has_amounts)

    def _match_the_rest(self) -> list[str]:
        """Returns the accepted rows of the file's time that no line is for."""
        if not (period := self._source.period) or self._source.is_another_providers:
            return []
        span = (
            period[0] - self._channel.settle_time - CLOCK_MARGIN,
            period[1] + self._channel.lease + CLOCK_MARGIN,
        )
        tried, attribution, left = rows.tried_in(self._channel, span), self._attribution, []
        named = (
            [] if attribution.has_tags else [each for each in tried if each in attribution.lines]
        )
        for row in self._read([each for each in tried if each not in attribution.lines]):
            attribution.match_by_time(row)
            if row.id not in attribution.lines and row.state == State.ACCEPTED:
                left.append(row.id)
        # A row that went twice may have a second line, which nothing names.
        for row in self._read(named if attribution.unowned else []):
            attribution.match_by_time(row)
        return left

    def _times_agree(self, pairs: list[tuple[Row, Record]]) -> bool:
        gaps = [line.at - row.last_at for row, line in pairs if line.at and row.last_at]
        # A line may be of an event that came later, but of none that came before the send.
        is_steady = len(gaps) > 2 and max(gaps) - min(gaps) < WRONG_ZONE
        gap = median_low(gaps) if gaps else timedelta()
        if gap < -WRONG_ZONE or (is_steady and gap > WRONG_ZONE):
            by = durations.in_words(timedelta(minutes=abs(round(gap / timedelta(minutes=15))) * 15))
            self._cautions.append(
                f"Its times are about {by} from the ledger's. Check its zone. A row is reported "
                "missing only if it was sent between two that were matched."
            )
            return False
        return True

    def _compare(self, row: Row, lines: list[Record]) -> None:
        self._widen_the_period(row, lines[0])
        effects = self._source.effects(lines)
        # The send that the ledger knows of comes first.
        effects.sort(key=lambda record: record.provider_id != row.provider_id)
        for record in effects:
            self._sums.add("provider", self._units.of_line(record, row.currency or self._currency))
        if row.state == State.ACCEPTED:
            self._sums.add("ledger", self._units.of_row(row, lines[0].currency or self._currency))
        if second := self._second_copy(row, lines, effects):
            copies = max(len(effects), 2) if self._has_amounts else 2
            words = f"The provider shows this row {'twice' if copies == 2 else f'{copies} times'}."
            self._add(Kind.TWICE, f"{row.id} {copies}", words, row, second)
        # With no readable amount in the file, the rows' own were not read either.
        if self._units.of_row(row) if self._has_amounts else self._source.has_an_amount_column:
            self._not_compared += any(record.amount is None for record in effects)
        if effects and all(self._units.differ(row, record) for record in effects):
            words = "The provider's amount is not the ledger's."
            self._add(Kind.AMOUNT_DIFFERS, row.id, words, row, effects[0])
        if row.state == State.ACCEPTED:
            failed = [record for record in lines if record.has_failed]
            if failed and not effects and rows.kinds(self._channel, [row.id])[row.id] is not None:
                words = "The ledger says that it was accepted, and the provider that it failed."
                self._add(Kind.UNDONE, row.id, words, row, failed[0])
        done = [record for record in effects if record.finding == Finding.ACCEPTED]
        is_given_up = row.state in (State.FAILED, State.CLOSED)
        if done and is_given_up and row.id not in self._attribution.probable:
            words = f"The ledger has this row as {row.state}, but the provider did it."
            self._add(Kind.NOT_IN_LEDGER, row.id, words, row, done[0])

    def _second_copy(self, row: Row, lines: list[Record], effects: list[Record]) -> Record | None:
        source, attribution = self._source, self._attribution
        if source.shown_twice and UUID(row.id) in source.shown_twice:
            return source.shown_twice[UUID(row.id)]
        # Another mail to the same person at that time is no copy. Its subject would tell.
        if not effects or (row.id in attribution.probable and not self._has_amounts):
            return None
        accepted = list(filter(source.is_effect, lines))
        is_absent = all(record.provider_id != row.provider_id for record in lines)
        if is_absent and attribution.has_ids and row.provider_id and row.state == State.ACCEPTED:
            # Its first copy is known from the provider's reply, though it is not in this file.
            accepted.append(effects[0]._replace(provider_id=row.provider_id))
        has_several = len(accepted) > 1 and sends.shows_several(
            accepted,
            recipients=row.recipient.count(", ") + 1,
            requests=row.requests,
            one_id_a_send=source.one_id_a_send,
        )
        return effects[-1] if has_several else None

    def _widen_the_period(self, row: Row, line: Record) -> None:
        """A file's times may be rounded. But it spans whatever went between two of its rows."""
        if self._source.is_listed or not (line.at and row.last_at):
            return
        is_shifted = bool(self._cautions)
        if is_shifted or abs(line.at - row.last_at) <= CLOCK_MARGIN:
            start, end = self._period or (row.last_at, row.until)
            self._period = (min(start, row.last_at), max(end, row.until))

    def _find_missing(self) -> int:
        """Returns how many rows of its period the file could not have shown."""
        unseen, records = 0, self._source.records
        ids = {record.provider_id for record in records} - {""} if self._unmatched else set()
        is_mail = self._channel.adapter.payload_kind == "email"
        has_addresses = is_mail and all("@" in record.recipient for record in records)
        for some in rows.chunks(self._read(self._unmatched)):
            # A row that acts on another's object, such as a capture, has that one's id.
            some = [r for r in some if _spans(self._period, r) and r.provider_id not in ids]
            kinds = rows.kinds(self._channel, [row.id for row in some])
            for row in some:
                is_its_sort = kinds[row.id] in self._kinds
                by_address = has_addresses and "@" in row.recipient
                if is_its_sort and (by_address or self._would_name(row)):
                    self._sums.add("ledger", self._units.of_row(row, self._currency))
                    words = "It was accepted, and the provider's records of that time lack it."
                    self._add(Kind.NOT_AT_PROVIDER, row.id, words, row, None)
                else:
                    unseen += 1
        return unseen

    def _would_name(self, row: Row) -> bool:
        attribution = self._attribution
        by_id = attribution.has_ids and bool(row.provider_id)
        return (
            attribution.has_tags
            or by_id
            or (attribution.has_names and bool(row.reference or row.key))
        )

    def _find_not_in_ledger(self) -> None:
        # An opening or a click may be of a mail from before the file's time.
        effects = [
            record
            for record in self._source.effects(self._attribution.unowned)
            if record.provider_id or columns.happens_once(record.status)
        ]
        subjects, seen = {}, Counter[str]()
        for record in effects:
            self._sums.add("provider", self._units.of_line(record, self._currency))
            subject = record.provider_id or repr(record._replace(line=0, finding=None))  # type: ignore[arg-type]
            seen[subject] += not record.provider_id
            subjects[record.line] = f"{subject} {seen[subject]}"
            self._add(Kind.NOT_IN_LEDGER, subjects[record.line], _UNASKED, None, record)
        within = self._channel.repeat_within or repeats.REPEAT_WITHIN
        for earlier, record in sends.look_alikes(effects, within):
            other = earlier.provider_id or f"line {earlier.line}"
            words = f"Probably a duplicate of {other}: it has the same content, and neither a row."
            self._add(Kind.TWICE, subjects[record.line], words, None, record)

    def _add(
        self, kind: Kind, subject: str, words: str, row: Row | None, record: Record | None
    ) -> None:
        currency = (row and row.currency) or (record and record.currency) or self._currency
        theirs = self._units.of_line(record, currency) if record else None
        ours = self._units.of_row(row, currency) if row else None
        at = record.at if record else row.last_at if row else None
        intent = row.id if row else None
        self._found.append(Difference(kind, subject, words, intent, record, theirs, ours, at))


_UNASKED = "The provider did this, and no row asked for it."


def _spans(period: Span | None, row: Row) -> bool:
    return period is not None and period[0] <= row.first_at and row.until <= period[1]
