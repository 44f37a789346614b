"""Finding the lines that name a row: by its id, the provider's id, its key or its reference."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import chain, islice

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Lower

from ledger.formats import urls
from ledger.models import Attempt, Channel, Intent
from reconciliation.comparisons.rows import channels_of
from reconciliation.comparisons.sends import ZONE_MARGIN
from reconciliation.files import columns
from reconciliation.files.readings import Record

ROWS_AT_ONCE = 1000
LINES_IN_A_NOTE = 5


class Index:
    def __init__(
        self,
        channel: Channel,
        records: list[Record],
        unknown: QuerySet[Intent],
        until: datetime | None,
    ) -> None:
        """`until` is when the file was handed in, or None if it has no times."""
        self._until = until
        self._by: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
        self._shared: set[str] = set()
        tags = [columns.tags_in(record.identifier) for record in records]
        ours = channels_of(chain.from_iterable(tags))
        self._has_ids = channel.id in ours.values()
        # The lines that bear no id of ours.
        self.untagged: list[Record] = []
        for record, found in zip(records, tags, strict=True):
            names = [("id", each) for each in set(found) if each in ours]
            if not names:
                self.untagged.append(record)
                names = [
                    ("name", record.identifier.casefold()),
                    ("provider_id", record.provider_id),
                ]
                names += [("recipient", name) for name in record.names]
            for name in names:
                if name[1]:
                    self._by[name].append(record)
        self._read_names(channel, unknown)

    def _read_names(self, channel: Channel, unknown: QuerySet[Intent]) -> None:
        """A key or reference is a sure match only if no other row sent there goes by it."""
        known_as = chain.from_iterable(unknown.values_list("key", "reference"))
        wanted = {word.lower() for word in known_as if ("name", word.casefold()) in self._by}
        # Some of the rest, to learn whether the file goes by keys or references at all.
        wanted.update(islice((name for kind, name in self._by if kind == "name"), ROWS_AT_ONCE))
        self._namesakes: Counter[str] = Counter()
        self._has_keys = self._has_references = False
        rows = sent_to_the_same_place(channel, unknown).alias(k=Lower("key"), r=Lower("reference"))
        rows = rows.filter(Q(k__in=wanted) | Q(r__in=wanted))
        for key, reference in rows.values_list("key", "reference"):
            self._namesakes.update({key.casefold(), reference.casefold()})
            self._has_keys |= key.lower() in wanted
            self._has_references |= reference.lower() in wanted

    def would_name(self, intent: Intent) -> bool:
        """Whether the file calls other rows by something that this row has too."""
        return self._has_ids or self._has_keys or (self._has_references and bool(intent.reference))

    def tagged(self, intent: Intent) -> list[Record]:
        return self._find("id", str(intent.id))

    def about(self, intent: Intent, addresses: Iterable[str]) -> tuple[list[Record], list[Record]]:
        """The records that surely are this row's, and those that only might be."""
        sure = [*self.tagged(intent)]
        maybe: list[Record] = []
        for attempt in intent.attempts.all():
            sure += self._find("provider_id", attempt.provider_id)
        for name in {intent.key.casefold(), intent.reference.casefold()}:
            found = self._find("name", name)
            if self._namesakes[name] == 1:
                for record in found:
                    (sure if _fits(record, intent, self._until) else maybe).append(record)
            else:
                # Only the first of its many rows goes through all of a shared name's lines.
                maybe += found[:LINES_IN_A_NOTE] if name in self._shared else found
                self._shared.add(name)
        for recipient in sorted({*intent.recipient.casefold().split(", "), *addresses}):
            maybe += self._find("recipient", recipient)[:3]
        return list(dict.fromkeys(sure)), list(dict.fromkeys(maybe))

    def _find(self, kind: str, value: str) -> list[Record]:
        return self._by.get((kind, value), [])


def sent_to_the_same_place(channel: Channel, unknown: QuerySet[Intent]) -> QuerySet[Intent]:
    theirs = Attempt.objects.filter(intent__in=unknown).order_by()
    addresses = set(theirs.values_list("destination__address", flat=True).distinct())
    # Earlier releases recorded an address with its path, so both spellings are looked for.
    addresses |= set(map(urls.recorded, addresses))
    if channel.destination()[1] in addresses - {""}:
        addresses.add(channel.adapter.address())
    there = Attempt.objects.filter(intent=OuterRef("id"), destination__address__in=addresses)
    return Intent.objects.filter(Q(channel=channel) | Exists(there))


def _fits(record: Record, intent: Intent, until: datetime | None) -> bool:
    """Other systems reuse keys and references, so the line's recipient and time must agree."""
    named = record.names
    if named and named.isdisjoint(intent.recipient.casefold().split(", ")):
        return False
    if until is None or record.at is None:
        return until is None
    return intent.created_at - ZONE_MARGIN <= record.at <= until + ZONE_MARGIN
