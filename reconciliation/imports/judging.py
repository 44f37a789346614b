"""What the lines that name a row say about it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple
from uuid import UUID

from ledger import replay_cover
from ledger.models import Intent
from ledger.providers.kit.verdict import Outcome
from reconciliation.comparisons import sends
from reconciliation.files.readings import Record
from reconciliation.imports.index import LINES_IN_A_NOTE
from reconciliation.models import Finding
from reconciliation.standing.known import Standing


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
    resemblance: str = ""
    probable_id: str = ""
    lines: str = ""

    @classmethod
    def citing(
        cls, intent: Intent, finding: Finding, records: Sequence[Record], words: str
    ) -> "Result":
        lines = ", ".join(str(record.line) for record in records[:LINES_IN_A_NOTE])
        return cls(Judged.of(intent), finding, f"Line {lines}: {words}", lines=lines)


def judge(known: Standing, sure: list[Record], *, as_of: datetime, one_id_a_send: bool) -> Result:
    """`one_id_a_send` is false where each recipient may have an id of its own."""
    intent = known.intent

    def unclear(words: str, records: list[Record] = sure) -> Result:
        return Result.citing(intent, Finding.INCONCLUSIVE, records, words)

    if accepted := [record for record in sure if record.finding == Finding.ACCEPTED]:
        if _shows_several(intent, accepted, one_id_a_send):
            several = unclear("several records, of several copies.", accepted)
            return several._replace(several_matches=True)
        refusals = [record for record in sure if record.finding == Finding.NOT_ACCEPTED]
        if refusals and _attempts_refused(intent, refusals) >= intent.attempt_count:
            return unclear("one says accepted, and another refused.")
        words = f"{accepted[0].status[:60] or 'listed'}."
        result = Result.citing(intent, Finding.ACCEPTED, accepted, words)
        return result._replace(provider_id=accepted[0].provider_id)
    if any(record.finding != Finding.NOT_ACCEPTED for record in sure):
        return unclear("the status does not say whether it was accepted.")
    refused = _attempts_refused(intent, sure)
    if refused < intent.attempt_count or replay_cover.may_lack_attempts(intent):
        return unclear("refused, but not for every attempt and recipient.")
    if as_of < replay_cover.settles_at(intent):
        return unclear("refused, but the settle time has not passed.")
    words = f"{sure[0].status[:60]}."
    if known.acceptance:
        words = "refused, but it was found to be accepted."
    return Result.citing(intent, Finding.NOT_ACCEPTED, sure, words)


def _shows_several(intent: Intent, accepted: list[Record], one_id_a_send: bool) -> bool:
    return sends.shows_several(
        accepted,
        recipients=intent.recipient.count(", ") + 1,
        requests=sum(attempt.outcome != Outcome.REFUSED for attempt in intent.attempts.all()),
        one_id_a_send=one_id_a_send,
    )


def _attempts_refused(intent: Intent, refusals: list[Record]) -> int:
    """A line speaks for one attempt, and for the recipients that it names. A copy adds nothing."""
    distinct = {record._replace(line=0) for record in refusals}
    recipients = intent.recipient.casefold().split(", ")
    if len(recipients) == 1:
        return min(Counter(record.recipient for record in distinct).values())
    named = Counter(chain.from_iterable(record.names for record in distinct))
    return min(named[recipient] for recipient in recipients)
