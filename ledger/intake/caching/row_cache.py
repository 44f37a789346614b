"""Rows as they were within the last moment, which is less than a request may take."""

import time
from typing import Any, NamedTuple

from ledger import db

MOMENT_SECONDS = 0.05


class _Read(NamedTuple):
    row: dict[str, Any]
    renew_at: float
    stale_at: float


# Only what was found is kept, so this grows no larger than the tables.
_reads: dict[tuple[str, str], _Read] = {}


def row(sql: str, key: str) -> dict[str, Any] | None:
    now, name = time.monotonic(), (sql, key)
    if read := _reads.get(name):
        if now < read.renew_at:
            return read.row
        # This thread renews it a little early, so that the others need not all ask at once.
        _reads[name] = read._replace(renew_at=read.stale_at)
    if found := db.query(sql, key=key):
        _reads[name] = _Read(found[0], now + 0.7 * MOMENT_SECONDS, now + MOMENT_SECONDS)
        return found[0]
    _reads.pop(name, None)
    return None
