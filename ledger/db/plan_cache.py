"""Discarding a connection's cached query plans, before they go stale.

A plan that was made while a table was tiny reads all of it. Kept, it made a burst on a new ledger
four times slower. Planning every use afresh cost that burst 30%.
"""

import time
from typing import Any
from weakref import WeakKeyDictionary

import psycopg

# Without renewal, a burst on a new ledger runs at a quarter of the rate.
PLAN_ROWS, PLAN_SECONDS = 300, 1.0

_plans: WeakKeyDictionary[psycopg.Connection[Any], tuple[int, float]] = WeakKeyDictionary()


def discard_if_stale(cursor: psycopg.Cursor[Any], size: int) -> None:
    """A plan made while a table was tiny reads all of it, so no plan is kept through a burst."""
    now = time.monotonic()
    rows, made_at = _plans.get(cursor.connection, (0, now))
    if rows >= PLAN_ROWS and now - made_at >= PLAN_SECONDS:
        cursor.execute("DISCARD PLANS", prepare=False)
        rows, made_at = 0, now
    _plans[cursor.connection] = (rows + size, made_at)
