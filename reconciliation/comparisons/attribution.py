"""Attributing each of the provider's sends to a row."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from ledger.models import Channel
from reconciliation.comparisons import rows, sends, sums
from reconciliation.comparisons.rows import Row
from reconciliation.comparisons.sends import CLOCK_MARGIN, ZONE_MARGIN, Send, Source
from reconciliation.files import columns
from reconciliation.files.readings import Record

# Of one recipient's lines in one attempt's time, so that a file of one name stays quick.
MOST_CONSIDERED = 200

Progress = Callable[[str, int, int], None]


class Attribution:
    """By our tag, the provider's id, a key or reference, and last by recipient and time."""

    def __init__(self, channel: Channel, source: Source, progress: Progress) -> None:
        self._channel = channel
        self.lines: dict[str, list[Record]] = {}
        self.of_other_channels = 0
        # What the file calls this channel's rows by.
        self.has_tags = self.has_ids = source.is_listed
        self.has_names = False
        # Rows that were matched only by recipient and time.
        self.probable: set[str] = set()
        self._free: dict[int, Send] = {}
        self._by_term: dict[str, list[tuple[datetime, int]]] | None = None
        every, neighbours = sends.group(source.records), _at_the_same_address(channel)
        for number, some in enumerate(rows.chunks(every)):
            progress("Matching lines", number * rows.AT_ONCE, len(every))
            self._by_id(some, neighbours)
        self._by_name(source)

    @property
    def unowned(self) -> list[Record]:
        return [record for send in self._free.values() for record in send]

    def _by_id(self, some: list[Send], neighbours: list[int]) -> None:
        tags = [[tag for r in send for tag in columns.tags_in(r.identifier)] for send in some]
        channels = rows.channels_of(tag for found in tags for tag in found)
        names = {send[0].provider_id for send in some} - {""}
        known = rows.by_provider_id(self._channel, names, neighbours) if names else {}
        for send, found in zip(some, tags, strict=True):
            tagged = next(((tag, channels[tag]) for tag in found if tag in channels), None)
            by_id = known.get(send[0].provider_id)
            if not (owner := tagged or by_id):
                self._free[send[0].line] = send
            elif owner[1] != self._channel.id:
                self.of_other_channels += len(send)
            else:
                self.lines.setdefault(owner[0], []).extend(send)
                self.has_tags |= bool(tagged)
                self.has_ids |= by_id == owner

    def _by_name(self, source: Source) -> None:
        names = {send[0].identifier.lower() for send in self._free.values()} - {""}
        if not names or self.has_tags or source.is_another_providers:
            return
        span = source.period and (source.period[0] - ZONE_MARGIN, source.period[1] + ZONE_MARGIN)
        known = rows.by_name(self._channel, names, span)
        self.has_names = bool(known)
        for line, send in list(self._free.items()):
            if owner := known.get(send[0].identifier.lower()):
                self.lines.setdefault(owner, []).extend(self._free.pop(line))

    def match_by_time(self, row: Row) -> None:
        """Give a row as many sends as it made requests that nothing else accounts for."""
        own = self.lines.get(row.id, [])
        named = max(len(sends.group(own)), bool(self.has_ids and row.provider_id))
        if self.has_tags or (spare := row.requests - named) <= 0 or not self._free:
            return
        taken: list[Send] = []
        for term in (row.key, row.reference, *row.recipient.split(", ")):
            term = term.casefold()
            if not any(term in _terms(record) for send in taken for record in send):
                taken += self._take(term, row, spare)
            if taken and term in (row.key.casefold(), row.reference.casefold()):
                break
        if taken:
            self.lines[row.id] = [*own, *(record for send in taken for record in send)]
            self.probable.add(row.id)

    def _take(self, term: str, row: Row, most: int) -> list[Send]:
        entries = self._index().get(term, [])
        first = bisect_left(entries, (row.first_at - CLOCK_MARGIN, 0))
        until = row.until + self._channel.settle_time + CLOCK_MARGIN
        near = entries[first : first + MOST_CONSIDERED]
        fitting = [
            (abs(at - row.first_at), line)
            for at, line in near
            if at <= until and line in self._free and sums.may_agree(row, self._free[line][0])
        ]
        taken = [self._free.pop(line) for _, line in sorted(fitting)[:most]]
        entries[first : first + len(near)] = [entry for entry in near if entry[1] in self._free]
        return taken

    def _index(self) -> dict[str, list[tuple[datetime, int]]]:
        if self._by_term is None:
            self._by_term = defaultdict(list)
            for line, send in self._free.items():
                if at := min((record.at for record in send if record.at), default=None):
                    for term in set().union(*map(_terms, send)):
                        self._by_term[term].append((at, line))
            for entries in self._by_term.values():
                entries.sort()
        return self._by_term


def _terms(record: Record) -> set[str]:
    return {record.identifier.casefold(), *record.names} - {""}


def _at_the_same_address(channel: Channel) -> list[int]:
    """Two providers may give out the same id."""
    address = channel.destination()[1]
    alike = Channel.objects.filter(provider=channel.provider)
    return [c.id for c in alike if c == channel or (address and c.destination()[1] == address)]
