"""A provider's lines, grouped into the sends that they tell of."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter
from uuid import UUID

from reconciliation.files import columns
from reconciliation.files.readings import Record
from reconciliation.incidents.duplicates import count_ids
from reconciliation.models import Finding

# The provider's clock is not ours, and a spreadsheet drops the seconds.
CLOCK_MARGIN = timedelta(minutes=2)
# A file's times may be read in the wrong zone.
ZONE_MARGIN = timedelta(hours=26)

Span = tuple[datetime, datetime]
# One send may have a line for each recipient, or for each event.
Send = list[Record]


@dataclass
class Source:
    """A provider's records, and what is known of how they were made."""

    records: list[Record]
    # When the records are complete. None if that is not known.
    period: Span | None
    # Sorts of record that it is known to hold, as `Provider.kind_of` names them.
    kinds: set[str] = field(default_factory=set)
    # False where each recipient may have an id of its own.
    one_id_a_send: bool = False
    # The provider's API listed it, so it has its ids and our tags, even if it is empty.
    is_listed: bool = False
    has_an_amount_column: bool = False
    is_another_providers: bool = False
    # What could not be read, in words.
    cautions: list[str] = field(default_factory=list)
    # Rows that their content shows twice, each with a line that shows it.
    shown_twice: dict[UUID, Record] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._has_acceptances = any(r.finding == Finding.ACCEPTED for r in self.records)

    def is_effect(self, record: Record) -> bool:
        """Where no status is known to mean accepted, any that does not deny it counts.

        That proves nothing about a row. It only decides what a person is asked about.
        """
        if record.finding == Finding.NOT_ACCEPTED or columns.denies_an_effect(record.status):
            return False
        is_known = record.finding == Finding.ACCEPTED or columns.suggests_an_effect(record.status)
        return is_known or not self._has_acceptances

    def effects(self, records: Iterable[Record]) -> list[Record]:
        """One line for each send that had an effect."""
        return [send[0] for send in group(filter(self.is_effect, records))]


def group(records: Iterable[Record]) -> list[Send]:
    sends = defaultdict(list)
    for record in records:
        sends[record.provider_id or record.line].append(record)
    return list(sends.values())


def shows_several(
    accepted: Sequence[Record], *, recipients: int, requests: int, one_id_a_send: bool
) -> bool:
    """Whether one row's lines are of more than one copy. `requests` may have left for it."""
    if count_ids(record.provider_id for record in accepted) > (1 if one_id_a_send else recipients):
        return True
    # With no ids, the same thing said twice is two copies: always for money, and otherwise if it
    # was said at two times and two requests may have left.
    unnamed = [r for r in accepted if not r.provider_id and columns.happens_once(r.status)]
    once = {r._replace(line=0) if r.amount is None else r for r in unnamed}
    said = Counter((r.status.casefold(), r.recipient) for r in once)
    is_each_named = recipients == 1 or all(recipient for _, recipient in said)
    may_be_two = requests > 1 or any(r.amount is not None for r in once)
    return may_be_two and is_each_named and max(said.values(), default=0) > 1


def look_alikes(effects: Iterable[Record], within: timedelta) -> Iterator[tuple[Record, Record]]:
    """Each line that repeats an earlier one's content, with that earlier one."""
    latest: dict[tuple[object, ...], Record] = {}
    for record in sorted((r for r in effects if r.at), key=attrgetter("at")):
        # An invented key differs each time, and proves nothing.
        name = "" if columns.ANY_UUID.search(record.identifier) else record.identifier
        says_what = record.amount is not None or record.subject
        if not (name or (says_what and (record.recipient or record.about))):
            continue
        content = (name, record.recipient, record.about, record.subject)
        content += (str(record.amount), record.currency)  # type: ignore[assignment]
        # Without ids, two lines may be two events of one send.
        key = (*content, "" if record.provider_id else record.status)
        earlier, latest[key] = latest.get(key), record
        if earlier and earlier.at and record.at and record.at - earlier.at < within:
            yield earlier, record
