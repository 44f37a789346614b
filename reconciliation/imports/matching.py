"""The dry run: what a file says of a channel's rows in doubt, and of all its others.

Nothing here writes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q, QuerySet

from ledger.models import Channel, Intent
from ledger.states import State
from reconciliation.comparisons import comparing
from reconciliation.comparisons.attribution import Progress
from reconciliation.comparisons.comparing import Comparison
from reconciliation.comparisons.sends import Source
from reconciliation.files import exports, readings
from reconciliation.files.readings import Reading
from reconciliation.files.tables import Table
from reconciliation.imports import absence, judging, sent
from reconciliation.imports.index import ROWS_AT_ONCE, Index
from reconciliation.imports.judging import Result
from reconciliation.imports.probable import ProbableMatcher
from reconciliation.incidents.duplicates import count_ids
from reconciliation.models import Case, Finding
from reconciliation.models.evidence import Resemblance
from reconciliation.standing.known import Standing

_TO_KNOW_A_MAIL = {"recipient", "subject", "time"}
OUTCOMES = {
    Finding.ACCEPTED: "Matched, and accepted",
    Finding.NOT_ACCEPTED: "Matched, and proven not accepted",
    Finding.INCONCLUSIVE: "Ambiguous",
    Finding.NOTHING_FOUND: "Not in the file",
}
SEVERAL = "Done more than once"
_GROUPS: dict[str, str] = {
    SEVERAL: SEVERAL,
    Finding.ACCEPTED: OUTCOMES[Finding.ACCEPTED],
    Finding.NOT_ACCEPTED: OUTCOMES[Finding.NOT_ACCEPTED],
    Resemblance.PROBABLE: "With a probable match, for a person to confirm",
    Finding.INCONCLUSIVE: OUTCOMES[Finding.INCONCLUSIVE],
    Resemblance.OUT_OF_SIGHT: "Beyond what the file could show",
    Finding.NOTHING_FOUND: OUTCOMES[Finding.NOTHING_FOUND],
}


def outcome(finding: str, resemblance: str, several_matches: bool) -> str:
    return SEVERAL if several_matches else _GROUPS.get(resemblance) or _GROUPS[finding]


@dataclass(frozen=True)
class DryRun:
    results: list[Result]
    comparison: Comparison
    period: tuple[datetime, datetime] | None
    # What it could not check, and what else in the file says otherwise.
    cautions: list[str] = field(default_factory=list)
    export: exports.Export | None = None

    def count(self, finding: Finding) -> int:
        return sum(result.finding == finding for result in self.results)

    @property
    def probable(self) -> int:
        return sum(result.resemblance == Resemblance.PROBABLE for result in self.results)

    def coverage_gaps(self) -> list[tuple[str, int]]:
        """Each reason why the file could not show a row, and for how many."""
        unseen = (r.note for r in self.results if r.resemblance == Resemblance.OUT_OF_SIGHT)
        return Counter(unseen).most_common()

    def groups(self) -> dict[str, list[Result]]:
        """Each result under the words for its outcome."""
        groups: dict[str, list[Result]] = {words: [] for words in _GROUPS.values()}
        for result in self.results:
            groups[outcome(result.finding, result.resemblance, result.several_matches)].append(
                result
            )
        return groups


def dry_run(
    channel: Channel,
    table: Table,
    reading: Reading,
    *,
    as_of: datetime,
    progress: Progress = lambda *_: None,
) -> DryRun:
    """`as_of` is when the file was handed in. It says nothing of any attempt that ended later."""
    progress("Reading lines", 0, len(table.lines))
    records, chosen = readings.records(table, reading), readings.chosen_columns(table, reading)
    export, times = exports.recognise(table), [record.at for record in records if record.at]
    wrong_provider = absence.wrong_provider(channel, export)
    source = Source(
        records,
        (min(times), max(times)) if times else None,
        set(export.kinds if export and export.provider == channel.provider else ()),
        one_id_a_send=readings.export_for("provider_id", table, chosen) is not None,
        has_an_amount_column="amount" in chosen,
        is_another_providers=bool(wrong_provider),
        cautions=list(readings.left_out(chosen.keys(), records)),
    )
    cautions = list(readings.cautions(table, reading, records))
    if wrong_provider:
        cautions.insert(0, f"This may be the wrong file: {wrong_provider}.")
    missing = _TO_KNOW_A_MAIL - chosen.keys()
    if missing and channel.adapter.payload_kind == "email" and "identifier" not in chosen:
        lacks = " or the ".join(sorted(missing))
        cautions.append(f"No column is read as the {lacks}, so no match can be probable.")
    rows = _rows_to_reconcile(channel).exclude(attempts__ended_at__gt=as_of).order_by("id")
    results: list[Result] = []
    if ids := list(rows.values_list("id", flat=True)):
        file = _File(channel, source, export, chosen.keys(), rows, as_of)
        for start in range(0, len(ids), ROWS_AT_ONCE):
            progress("Checking rows in doubt", start, len(ids))
            some = rows.filter(id__in=ids[start : start + ROWS_AT_ONCE])
            results += file.judge(list(some.prefetch_related("attempts")))
        del file
    comparison = comparing.compare(channel, source, progress)
    return DryRun(results, comparison, source.period, cautions, export)


class _File:
    """Asks for each row in turn: does a line name it, does one look like it, could one have?"""

    def __init__(
        self,
        channel: Channel,
        source: Source,
        export: exports.Export | None,
        roles: Set[str],
        rows: QuerySet[Intent],
        as_of: datetime,
    ) -> None:
        self._channel, self._source, self._export, self._as_of = channel, source, export, as_of
        self._wrong_provider, has_times = absence.wrong_provider(channel, export), "time" in roles
        self._index = Index(channel, source.records, rows, as_of if has_times else None)
        self._absence = absence.Absence(self._index, source.period, has_times=has_times)
        self._lookalikes = None
        if channel.adapter.payload_kind == "email" and roles >= _TO_KNOW_A_MAIL:
            provider = export.provider if export else ""
            self._lookalikes = ProbableMatcher(
                channel, source.records, self._index, rows, provider=provider
            )

    def judge(self, intents: Sequence[Intent]) -> Iterator[Result]:
        for intent in intents:
            intent.channel = self._channel
        untagged = [intent for intent in intents if not self._index.tagged(intent)]
        mails, export = sent.mails(untagged), self._export
        others = sent.of_other_sorts(untagged, export.kinds) if export and export.kinds else set()
        for known in Standing.of_many(intents):
            intent = known.intent
            if self._wrong_provider and not self._index.tagged(intent):
                result = absence.out_of_sight(intent, self._wrong_provider)
            elif export and intent.id in others:
                # The payment that it refunds may well bear its reference.
                result = absence.out_of_sight(intent, absence.wrong_record_type(export))
            else:
                result = self._compare(known, mails.get(intent.id))
            if intent.state == State.UNKNOWN or _shows_another_copy(result, intent):
                yield result

    def _compare(self, known: Standing, mail: sent.Mail | None) -> Result:
        intent = known.intent
        sure, maybe = self._index.about(intent, mail.recipients if mail else ())
        if mail and self._lookalikes and (copies := self._lookalikes.copies(intent, mail, sure)):
            self._source.shown_twice[intent.id] = copies[-1]
            words = "several messages that no other row can explain, so several copies."
            return Result.citing(intent, Finding.INCONCLUSIVE, copies, words)._replace(
                several_matches=True
            )
        if sure:
            one_id = self._source.one_id_a_send
            return judging.judge(known, sure, as_of=self._as_of, one_id_a_send=one_id)
        if mail and self._lookalikes and (alike := self._lookalikes.judge(intent, mail)):
            return alike
        if maybe:
            words = "it may be this row, but nothing there is unique to it."
            return Result.citing(intent, Finding.INCONCLUSIVE, maybe, words)
        return self._absence.judge(intent, mail)


def _rows_to_reconcile(channel: Channel) -> QuerySet[Intent]:
    """Unknown rows, and settled ones that went out again while in doubt: both may have arrived."""
    cases = Case.objects.of_doubt().filter(channel=channel, service=channel.service_id)
    rows = Intent.objects.filter(channel=channel, id__in=cases.values("intent"))
    resent = Q(state__in=[State.ACCEPTED, State.CLOSED], attempt_count__gt=1, erased_at=None)
    resending = Q(state=State.QUEUED, in_doubt=True, attempt_count__gt=1)
    return rows.filter(Q(state=State.UNKNOWN) | resent | resending)


def _shows_another_copy(result: Result, intent: Intent) -> bool:
    known = [(intent.result or {}).get("id") or ""]
    is_another = result.finding == Finding.ACCEPTED and count_ids([*known, result.provider_id]) > 1
    return result.several_matches or is_another
