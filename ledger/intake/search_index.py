"""Indexing new rows for search. Until then a search reads them one by one, and misses none."""

import time

from ledger import db
from ledger.models import SearchText
from ledger.workers import shutdown

ROWS_AT_ONCE = 1000
SECONDS_AT_ONCE = 4


def is_behind() -> bool:
    return SearchText.objects.filter(is_indexed=False).order_by("pk").first() is not None


def catch_up() -> None:
    stop_at = time.monotonic() + SECONDS_AT_ONCE
    while time.monotonic() < stop_at and not shutdown.stopping.is_set():
        if len(db.run("index_search", size=ROWS_AT_ONCE, most=ROWS_AT_ONCE)) < ROWS_AT_ONCE:
            return
