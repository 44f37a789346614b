"""The database's clock, and the named statements in `sql/`."""

import re
import time
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import InterfaceError, OperationalError, connection, connections
from psycopg.rows import dict_row

AWAY = (OperationalError, InterfaceError)
MOST_ROWS_FOR_A_KEPT_PLAN = 100
PLAN_ROWS, PLAN_SECONDS = 300, 1.0

_plans: WeakKeyDictionary[psycopg.Connection[Any], tuple[int, float]] = WeakKeyDictionary()
_timelines: WeakKeyDictionary[psycopg.Connection[Any], str] = WeakKeyDictionary()
# Classes of SQLSTATE that mean "not here", as against "not now".
_REFUSED = ("0A", "42", "55", "P0", "XX")


class Unfit(psycopg.OperationalError):
    """The database answers, but must not be used. It counts as away.

    Its message continues "the database ...", and anyone may be shown it.
    """


def now() -> datetime:
    """Leases, permits and deadlines use one clock, however many machines there are."""
    moment: datetime = run("now")[0]["now"]
    return moment


def run(statement: str, *, size: int = 1, **params: Any) -> list[dict[str, Any]]:
    text = text_of(statement)
    if text_of("timeline") in text:
        text = text.replace(text_of("timeline"), _allowed_timeline())
    return query(text, size=size, **params)


def query(sql: str, *, size: int = 1, **params: Any) -> list[dict[str, Any]]:
    """`size` is about how many rows it is given. A few use a kept plan, and many a fresh one."""
    # Once, because each use of Django's `connection` looks it up again.
    own = connections["default"]
    own.ensure_connection()
    own.validate_no_broken_transaction()
    with own.wrap_database_errors:
        cursor = psycopg.Cursor(own.connection, row_factory=dict_row)
        _renew_plans(cursor, size)
        cursor.execute(sql, params, prepare=size <= MOST_ROWS_FOR_A_KEPT_PLAN)
        return cursor.fetchall() if cursor.rownumber is not None else []


def array(values: Iterable[object]) -> str:
    """Ids as PostgreSQL spells an array. psycopg would look at each for its type, in Python."""
    return "{" + ",".join(map(str, values)) + "}"


def _renew_plans(cursor: psycopg.Cursor[Any], size: int) -> None:
    """A plan made while a table was tiny reads all of it, so no plan is kept through a burst."""
    now = time.monotonic()
    rows, made_at = _plans.get(cursor.connection, (0, now))
    if rows >= PLAN_ROWS and now - made_at >= PLAN_SECONDS:
        cursor.execute("DISCARD PLANS", prepare=False)
        rows, made_at = 0, now
    _plans[cursor.connection] = (rows + size, made_at)


def identity() -> str:
    """Names this database, as far as PostgreSQL can tell it from a copy or a restored one."""
    return str(run("identity")[0]["identity"])


def _allowed_timeline() -> str:
    """The best way to read the timeline that this server allows. Aurora refuses the first."""
    connection.ensure_connection()
    raw = connection.connection
    if raw not in _timelines:
        ways = map(text_of, ("timeline", "timeline_at_checkpoint"))
        with connection.wrap_database_errors:
            _timelines[raw] = next((way for way in ways if _allows(raw, way)), "SELECT NULL")
    return _timelines[raw]


def _allows(raw: psycopg.Connection[Any], sql: str) -> bool:
    try:
        with raw.transaction():
            # A standby refuses only until it is promoted, which is just when the answer matters.
            raw.execute(f"SELECT ({sql}) WHERE NOT pg_is_in_recovery()")
    except psycopg.Error as error:
        if not (error.sqlstate or "").startswith(_REFUSED):
            raise
        return False
    return True


def try_lock(name: str) -> bool:
    """Whether this transaction is the only one, in any process, doing the job of this name."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(hashtext(%s))", [f"onceward {name}"])
        return bool(cursor.fetchone()[0])


def release() -> None:
    """Give this thread's connection back to the pool before waiting for something else."""
    if not connection.in_atomic_block:
        connection.close()


@cache
def text_of(statement: str) -> str:
    """`{name}` in a statement stands for another, as a subquery."""
    text = (Path(__file__).parent / "sql" / f"{statement}.sql").read_text(encoding="utf-8")
    return re.sub(r"\{([a-z_]+)\}", lambda named: f"(\n{text_of(named[1])})", text)
