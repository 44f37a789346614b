"""The dry run: what a file says about each of a channel's unknown rows. Nothing here writes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q, QuerySet

from ledger.models import Channel, Intent
from ledger.states import State
from reconciliation.imports import absence, exports, judging, readings, sent
from reconciliation.imports.index import ROWS_AT_ONCE, Index
from reconciliation.imports.judging import Result
from reconciliation.imports.probable import Lookalikes
from reconciliation.imports.readings import Reading, Record
from reconciliation.imports.tables import Table
from reconciliation.incidents.duplicates import count_ids
from reconciliation.models import Case, Finding
from reconciliation.models.evidence import Resemblance

OUTCOMES = {
    Finding.ACCEPTED: "Matched, and accepted",
    Finding.NOT_ACCEPTED: "Matched, and proven not accepted",
    Finding.INCONCLUSIVE: "Ambiguous",
    Finding.NOTHING_FOUND: "Not in the file",
}
_GROUPS: dict[str, str] = {
    Finding.ACCEPTED: OUTCOMES[Finding.ACCEPTED],
    Finding.NOT_ACCEPTED: OUTCOMES[Finding.NOT_ACCEPTED],
    Resemblance.PROBABLE: "With a probable match, for a person to confirm",
    Finding.INCONCLUSIVE: OUTCOMES[Finding.INCONCLUSIVE],
    Resemblance.OUT_OF_SIGHT: "Beyond what the file could show",
    Finding.NOTHING_FOUND: OUTCOMES[Finding.NOTHING_FOUND],
}


def outcome(finding: str, resemblance: str) -> str:
    return _GROUPS.get(resemblance) or _GROUPS[finding]


@dataclass(frozen=True)
class DryRun:
    results: list[Result]
    records: int
    unmatched: list[Record]
    without_a_time: int
    period: tuple[datetime, datetime] | None
    # What it could not check, and what else in the file says otherwise.
    cautions: list[str] = field(default_factory=list)
    export: exports.Export | None = None

    def count(self, finding: Finding) -> int:
        return sum(result.finding == finding for result in self.results)

    @property
    def probable(self) -> int:
        return sum(result.resemblance == Resemblance.PROBABLE for result in self.results)

    def blind_spots(self) -> list[tuple[str, int]]:
        """Each reason why the file could not show a row, and for how many."""
        unseen = (r.note for r in self.results if r.resemblance == Resemblance.OUT_OF_SIGHT)
        return Counter(unseen).most_common()

    def groups(self) -> dict[str, list[Result]]:
        """Each result under the words for its outcome."""
        groups: dict[str, list[Result]] = {words: [] for words in _GROUPS.values()}
        for result in self.results:
            groups[outcome(result.finding, result.resemblance)].append(result)
        return groups


def dry_run(channel: Channel, table: Table, reading: Reading, *, as_of: datetime) -> DryRun:
    """`as_of` is when the file was handed in. It says nothing of any attempt that ended later."""
    rows = _in_question(channel).exclude(attempts__ended_at__gt=as_of).order_by("id")
    ids = list(rows.values_list("id", flat=True))
    file = _File(channel, table, reading, rows, as_of)
    results: list[Result] = []
    for start in range(0, len(ids), ROWS_AT_ONCE):
        some = rows.filter(id__in=ids[start : start + ROWS_AT_ONCE])
        results += file.judge(list(some.prefetch_related("attempts", "evidence", "decisions")))
    unmatched = [record for record in file.records if record.line not in file.used]
    without_a_time = file.has_times * sum(record.at is None for record in file.records)
    cautions = list(readings.cautions(table, reading, without_a_time))
    if file.wrong_provider:
        cautions.insert(0, f"This may be the wrong file: {file.wrong_provider}.")
    if file.lacks:
        cautions.append(f"No column is read as the {file.lacks}, so no match can be probable.")
    return DryRun(
        results, len(file.records), unmatched, without_a_time, file.period, cautions, file.export
    )


class _File:
    """Asks for each row in turn: does a line name it, does one look like it, could one have?"""

    def __init__(
        self,
        channel: Channel,
        table: Table,
        reading: Reading,
        rows: QuerySet[Intent],
        as_of: datetime,
    ) -> None:
        self._channel, self._as_of = channel, as_of
        self.records, self.used = readings.records(table, reading), set[int]()
        self.export = exports.recognise(table.header)
        self._provider = self.export.provider if self.export else ""
        self.wrong_provider = absence.wrong_provider(channel, self.export)
        chosen = readings.chosen_columns(table, reading)
        self.has_times = "time" in chosen
        times = [record.at for record in self.records if record.at]
        self.period = (min(times), max(times)) if times else None
        self._index = Index(channel, self.records, rows, as_of if self.has_times else None)
        self._absence = absence.Absence(self._index, self.period, has_times=self.has_times)
        self._one_id_a_send = readings.export_for("provider_id", table, chosen) is not None
        self._lookalikes, self.lacks = None, ""
        if channel.adapter.payload_kind != "email":
            return
        if missing := {"recipient", "subject", "time"} - chosen.keys():
            self.lacks = "" if "identifier" in chosen else " or the ".join(sorted(missing))
        else:
            self._lookalikes = Lookalikes(
                channel, self.records, self._index, rows, provider=self._provider
            )

    def judge(self, intents: Sequence[Intent]) -> Iterator[Result]:
        for intent in intents:
            intent.channel = self._channel
        untagged = [intent for intent in intents if not self._index.tagged(intent)]
        mails = sent.mails(untagged)
        others = sent.other_than_payments(untagged) if self._provider == "stripe" else set()
        for intent in intents:
            if self.wrong_provider and not self._index.tagged(intent):
                result = absence.out_of_sight(intent, self.wrong_provider)
            elif intent.id in others:
                # The payment that it refunds may well bear its reference.
                result = absence.out_of_sight(intent, absence.NOT_A_PAYMENT)
            else:
                result, records = self._compare(intent, mails.get(intent.id))
                self.used.update(record.line for record in records)
            if intent.state == State.UNKNOWN or _shows_another_copy(result, intent):
                yield result

    def _compare(self, intent: Intent, mail: sent.Mail | None) -> tuple[Result, list[Record]]:
        sure, maybe = self._index.about(intent, mail.recipients if mail else ())
        if sure:
            one_id = self._one_id_a_send
            return judging.judge(intent, sure, as_of=self._as_of, one_id_a_send=one_id), sure
        if mail and self._lookalikes and (alike := self._lookalikes.judge(intent, mail)):
            return alike
        if maybe:
            words = "it may be this row, but nothing there is unique to it."
            return Result.citing(intent, Finding.INCONCLUSIVE, maybe, words), maybe
        return self._absence.judge(intent, mail), []


def _in_question(channel: Channel) -> QuerySet[Intent]:
    """Unknown rows, and settled ones that went out again while in doubt: both may have arrived."""
    cases = Case.objects.of_doubt().filter(channel=channel, service=channel.service_id)
    rows = Intent.objects.filter(channel=channel, id__in=cases.values("intent"))
    resent = Q(state__in=[State.ACCEPTED, State.CLOSED], attempt_count__gt=1, erased_at=None)
    return rows.filter(Q(state=State.UNKNOWN) | resent)


def _shows_another_copy(result: Result, intent: Intent) -> bool:
    known = [(intent.result or {}).get("id") or ""]
    is_another = result.finding == Finding.ACCEPTED and count_ids([*known, result.provider_id]) > 1
    return result.several_matches or is_another
