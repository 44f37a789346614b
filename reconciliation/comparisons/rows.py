"""Reading the ledger's side of a comparison, a few rows at a time, by index."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ledger import db, limits
from ledger.access import payloads
from ledger.formats import documents
from ledger.models import Channel
from reconciliation.comparisons.sends import Span

AT_ONCE = 2000
# One payload can be 25 MiB.
PAYLOADS_AT_ONCE = 25

Item = TypeVar("Item")

_ROWS = """
    SELECT i.id::text, state, in_doubt, key, reference, recipient,
           coalesce(result ->> 'id', '') AS provider_id, amount, currency, gist_is_content,
           requests, coalesce(first_at, created_at) AS first_at, last_at,
           coalesce(until, created_at) AS until, NULL AS units
    FROM unnest(%(ids)s::uuid[]) wanted JOIN ledger_intent i ON i.id = wanted, LATERAL (
        SELECT count(*) AS requests, min(claimed_at) AS first_at, max(claimed_at) AS last_at,
               max(coalesce(ended_at, lease_until)) AS until
        FROM ledger_attempt WHERE intent_id = i.id AND outcome <> 'refused') may_have_left
    ORDER BY i.id
"""
_TRIED = """
    SELECT DISTINCT intent_id AS id FROM ledger_attempt
    WHERE ended_at BETWEEN %(since)s AND %(until)s AND channel_id = %(channel)s
"""
_BY_PROVIDER_ID = """
    SELECT provider_id AS name, intent_id::text AS id, channel_id FROM (
        SELECT provider_id, intent_id, channel_id FROM ledger_attempt
        WHERE provider_id = ANY(%(names)s) AND provider_id <> ''
        UNION
        SELECT provider_id, intent_id, channel_id
        FROM reconciliation_evidence e JOIN ledger_intent i ON i.id = intent_id
        WHERE provider_id = ANY(%(names)s) AND provider_id <> '' AND finding = 'accepted'
          AND NOT EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = e.id)) known
    WHERE channel_id = ANY(%(channels)s) ORDER BY channel_id = %(channel)s, intent_id DESC
"""


class Row(NamedTuple):
    id: str
    state: str
    in_doubt: bool
    key: str
    reference: str
    recipient: str
    provider_id: str
    amount: Decimal | None
    currency: str
    gist_is_content: bool
    # Those that may have left: how many, the first's and the last's start, and the last's end.
    requests: int
    first_at: datetime
    last_at: datetime | None
    until: datetime
    # In place of `amount`: the payload's own number, whose unit may not be known.
    units: Decimal | None


def chunks(items: Iterable[Item], size: int = AT_ONCE) -> Iterator[list[Item]]:
    left = iter(items)
    while some := list(islice(left, size)):
        yield some


def read(channel: Channel, ids: Iterable[str], *, with_amounts: bool) -> Iterator[Row]:
    for some in chunks(ids):
        rows = {row["id"]: Row(**row) for row in _query(_ROWS, ids=db.array(some))}
        if with_amounts and channel.amount_pointer:
            # What was sent is compared, where that is known, and not what its caller said of it.
            stated = [r.id for r in rows.values() if r.amount is None or not r.gist_is_content]
            for each, payload in _payloads(stated):
                if (units := limits.units(channel, payload)) is not None:
                    currency = channel.currency or rows[each].currency
                    rows[each] = rows[each]._replace(amount=None, units=units, currency=currency)
        yield from rows.values()


def kinds(channel: Channel, ids: Collection[str]) -> dict[str, str | None]:
    """The sort of record that each row makes. None if that cannot be known."""
    if channel.adapter.payload_kind not in ("stripe", "api", "caller"):
        return dict.fromkeys(ids, "")
    found = {each: channel.adapter.kind_of(payload) for each, payload in _payloads(ids)}
    return {each: found.get(each) for each in ids}


def tried_in(channel: Channel, span: Span) -> list[str]:
    sql = f"SELECT id::text FROM ({_TRIED}) tried ORDER BY tried.id"
    return [row["id"] for row in _query(sql, channel=channel.id, since=span[0], until=span[1])]


def channels_of(ids: Iterable[str]) -> dict[str, int]:
    """Others make UUIDv7s too, so an id is ours only if the ledger has it."""
    sql = "SELECT id::text, channel_id FROM unnest(%(ids)s::uuid[]) w JOIN ledger_intent ON id = w"
    found = (row for some in chunks(set(ids)) for row in _query(sql, ids=db.array(some)))
    return {row["id"]: row["channel_id"] for row in found}


def by_provider_id(
    channel: Channel, names: Collection[str], channel_ids: list[int]
) -> dict[str, tuple[str, int]]:
    """The row that made each, with its channel. Of several, it is this channel's first."""
    found = _query(_BY_PROVIDER_ID, names=list(names), channel=channel.id, channels=channel_ids)
    return {row["name"]: (row["id"], row["channel_id"]) for row in found}


def by_name(channel: Channel, names: Collection[str], span: Span | None) -> dict[str, str]:
    """For keys and references, in lower case, that only one row of that time may have sent."""
    sql = f"""
        SELECT name, (array_agg(id::text ORDER BY may_have_left DESC, id DESC))[1] AS id
        FROM ledger_intent, LATERAL (SELECT lower(key) UNION SELECT lower(reference)) own(name),
             LATERAL (SELECT state = 'accepted' OR in_doubt) outcome(may_have_left)
        WHERE channel_id = %(channel)s AND attempt_count > 0
          AND name IN (SELECT unnest(%(names)s::text[])) {f"AND id IN ({_TRIED})" if span else ""}
        GROUP BY name HAVING count(*) FILTER (WHERE may_have_left) < 2
    """
    since, until = span or (None, None)
    found = _query(sql, channel=channel.id, names=list(names), since=since, until=until)
    return {row["name"]: row["id"] for row in found}


def _payloads(ids: Iterable[str]) -> Iterator[tuple[str, Any]]:
    for some in chunks(ids, PAYLOADS_AT_ONCE):
        for each, body in payloads.bodies(some).items():
            if body:
                yield str(each), documents.load(body.encode())


def _query(sql: str, **params: Any) -> list[dict[str, Any]]:
    return db.query(sql, size=AT_ONCE, **params)
