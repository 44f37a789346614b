"""Channels for the hot path. Their rows are read afresh, but parsed only when they change.

The instances are shared between threads, so nobody changes one or follows its relations.
"""

from functools import lru_cache
from typing import Any

from ledger.intake.caching import row_cache
from ledger.models import Channel

_NAMED = """
    SELECT c::text AS channel, c.retired, s.retired AS service_retired
    FROM ledger_channel c JOIN ledger_service s ON s.id = c.service_id WHERE c.name = %(key)s
"""


def named(name: str, service_ids: list[int]) -> Channel | None:
    found = row(name)
    channel = parse(found["channel"]) if found else None
    return channel if channel and channel.service_id in service_ids else None


def row(name: str) -> dict[str, Any] | None:
    return row_cache.row(_NAMED, name)


@lru_cache(maxsize=1024)
def parse(row: str) -> Channel:
    """`row` is the whole row, cast to text by PostgreSQL."""
    return Channel.objects.raw("SELECT (%s::ledger_channel).*", [row])[0]
