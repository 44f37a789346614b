"""Probable matches, for mail that a file shows without any id of ours. They are never proof."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from ledger import replay_cover
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.verdict import Outcome
from reconciliation.comparisons import sends
from reconciliation.comparisons.sends import CLOCK_MARGIN, Span
from reconciliation.files.readings import Record
from reconciliation.imports import sent
from reconciliation.imports.index import ROWS_AT_ONCE, Index, sent_to_the_same_place
from reconciliation.imports.judging import Result
from reconciliation.imports.sent import Mail
from reconciliation.models import Evidence, Finding
from reconciliation.models.evidence import Resemblance

# A recipient and a subject, a recipient alone, or nothing: what a row may have sent.
Claimed = tuple[str, str] | str

_time = attrgetter("at")


class Message(NamedTuple):
    """One send. It may have a line for each recipient, or for each event."""

    provider_id: str
    at: datetime
    records: list[Record]


class _SendWindows:
    """Spans of time in which some row may have sent a message."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._starts = sorted(start for start, _ in spans)
        self._ends = sorted(end for _, end in spans)

    def at(self, moment: datetime) -> int:
        return bisect_right(self._starts, moment) - bisect_left(self._ends, moment)


class ProbableMatcher:
    def __init__(
        self,
        channel: Channel,
        records: list[Record],
        index: Index,
        unknown: QuerySet[Intent],
        *,
        provider: str,
    ) -> None:
        """`provider` is whose export it is, if that is known."""
        self._listed = {record.provider_id for record in records} - {""}
        self._provider = provider if self._listed else ""
        self._messages: defaultdict[Mail, list[Message]] = defaultdict(list)
        self._undated: dict[Mail, list[Record]] = {}
        taken = holders([record.provider_id for record in index.untagged])
        for lines in _sends(records, index.untagged):
            if lines[0].provider_id not in taken:
                self._add(lines)
        for messages in self._messages.values():
            messages.sort(key=_time)
        spans = defaultdict(list)
        for claimed, span in self._possible_senders(sent_to_the_same_place(channel, unknown)):
            spans[claimed].append(span)
        self._claims = {claimed: _SendWindows(each) for claimed, each in spans.items()}

    def judge(self, intent: Intent, mail: Mail) -> Result | None:
        """None if no message has this row's recipients and subject in its time."""
        found = self._in_its_time(intent, mail, replay_cover.doubtful_attempts(intent))
        own = self._claim(intent)
        records = [record for message in found for record in message.records]
        records += self._undated.get(mail, [])
        if not records or own is None:
            return None
        findings = {record.finding for record in records}
        if mail in self._undated:
            doubt = "the time of such a line cannot be read"
        elif len(found) > 1:
            doubt = "there is more than one such message"
        elif self._claims_on(mail, found[0].at) > 1:
            doubt = "another row could have sent it too"
        elif Finding.ACCEPTED not in findings or Finding.NOT_ACCEPTED in findings:
            doubt = "the status does not say that it was accepted"
        else:
            words = "probably this row. It has its recipients and subject, in its attempt's time."
            result = Result.citing(intent, Finding.INCONCLUSIVE, records, words)
            result = result._replace(probable_id=found[0].provider_id)
            return result._replace(resemblance=Resemblance.PROBABLE)
        words = f"it has this row's recipients and subject, but {doubt}."
        result = Result.citing(intent, Finding.INCONCLUSIVE, records, words)
        return result._replace(resemblance=Resemblance.CONTESTED)

    def copies(self, intent: Intent, mail: Mail, named: list[Record]) -> list[Record]:
        """The lines of a row that went more than once, if they are of more than one message.

        `named` are those that bear its ids. The others must be messages that only it can explain.
        """
        left = [attempt for attempt in intent.attempts.all() if attempt.outcome != Outcome.REFUSED]
        if len(left) < 2 or self._claim(intent) is None:
            return []
        known = {record.provider_id for record in named}
        alone = [
            message
            for message in self._in_its_time(intent, mail, left)
            if self._claims_on(mail, message.at) <= 1
            and not (named and message.provider_id in known)
        ]
        found = [*sends.group(named)[:1], *(message.records for message in alone)]
        taken = [m for m in found if any(record.finding == Finding.ACCEPTED for record in m)]
        return [message[0] for message in taken] if len(taken) > 1 else []

    def _add(self, lines: list[Record]) -> None:
        recipients = frozenset(address for line in lines for address in line.addresses)
        mail = Mail.of(recipients, max((line.subject for line in lines), key=len))
        if times := [line.at for line in lines if line.at]:
            self._messages[mail].append(Message(lines[0].provider_id, min(times), lines))
        else:
            self._undated[mail] = lines

    def _in_its_time(
        self, intent: Intent, mail: Mail, attempts: Sequence[Attempt]
    ) -> list[Message]:
        """Two from each attempt are enough to know that there are several."""
        messages, places = self._messages.get(mail, []), set[int]()
        for start, end in _widened(intent, attempts):
            first = bisect_left(messages, start, key=_time)
            places.update(range(first, bisect_right(messages, end, key=_time))[:2])
        return [messages[place] for place in sorted(places)]

    def _claims_on(self, mail: Mail, moment: datetime) -> int:
        """A line may name only some of its mail's recipients, so any mail to them all counts."""

        def on(*claimed: Claimed) -> int:
            return sum(self._claims[each].at(moment) for each in claimed if each in self._claims)

        return on("") + min((on((to, mail.subject), to) for to in mail.recipients), default=0)

    def _possible_senders(self, rows: QuerySet[Intent]) -> Iterator[tuple[Claimed, Span]]:
        """What each row of that time may have sent, whatever its state.

        One whose content is gone claims all mail to its recipients, or with none, all mail.
        """
        times = [message.at for messages in self._messages.values() for message in messages]
        if not times:
            return
        ends_after = min(times) - CLOCK_MARGIN - F("channel__settle_time")
        then = Attempt.objects.filter(
            Q(lease_until__gte=ends_after) | Q(ended_at__gte=ends_after),
            intent=OuterRef("id"),
            claimed_at__lte=max(times) + CLOCK_MARGIN,
        )
        rows = rows.filter(Exists(then) | Q(restored_at__gte=min(times) - CLOCK_MARGIN))
        ids = list(rows.values_list("id", flat=True))
        for start in range(0, len(ids), ROWS_AT_ONCE):
            some = Intent.objects.filter(id__in=ids[start : start + ROWS_AT_ONCE])
            loaded = some.prefetch_related("channel", "attempts", "evidence")
            claims = {intent: span for intent in loaded if (span := self._claim(intent))}
            mails = sent.mails(list(claims))
            for intent, span in claims.items():
                if mail := mails.get(intent.id):
                    yield from (((to, mail.subject), span) for to in mail.recipients)
                elif intent.channel.adapter.payload_kind == "email":
                    names = intent.recipient.casefold().split(", ")
                    yield from ((name if "@" in name else "", span) for name in names)

    def _claim(self, intent: Intent) -> Span | None:
        """When it may have sent a message whose id is not known. None if it sent no such thing."""
        left = [attempt for attempt in intent.attempts.all() if attempt.outcome != Outcome.REFUSED]
        ids = {attempt.provider_id for attempt in left} | {
            step.provider_id
            for step in intent.evidence.all()
            if step.finding == Finding.ACCEPTED and not step.is_withdrawn
        }
        # A relay's queue id, say, is not what the provider's export calls the message.
        ids = ids - {""} if intent.channel.provider == self._provider else ids & self._listed
        if len(ids) >= len(left) and not intent.restored_at:
            return None
        spans = _widened(intent, left)
        return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


def holders(provider_ids: Sequence[str]) -> dict[str, set[UUID]]:
    """The rows that the provider's answers, or findings that stand, give these ids to."""
    ids, found = list(set(provider_ids) - {""}), defaultdict(set)
    standing = Evidence.objects.filter(finding=Finding.ACCEPTED, withdrawal=None)
    for start in range(0, len(ids), ROWS_AT_ONCE):
        for source in (Attempt.objects.all(), standing):
            rows = source.filter(provider_id__in=ids[start : start + ROWS_AT_ONCE])
            for provider_id, intent_id in rows.values_list("provider_id", "intent"):
                found[provider_id].add(intent_id)
    return dict(found)


def _sends(records: list[Record], untagged: list[Record]) -> list[list[Record]]:
    """The lines of each send, unless one of them bears an id of ours."""
    free = {record.line for record in untagged}
    return [lines for lines in sends.group(records) if all(record.line in free for record in lines)]


def _widened(intent: Intent, attempts: Sequence[Attempt]) -> list[Span]:
    after = intent.channel.settle_time + CLOCK_MARGIN
    return [(start - CLOCK_MARGIN, end + after) for start, end in sent.spans(intent, attempts)]
