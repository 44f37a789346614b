"""Running the named statements in `sql/`, and reading the database's clock.

It imports nothing else of Onceward's.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import psycopg
from django.db import InterfaceError, OperationalError, connection, connections
from psycopg.rows import Row, RowFactory, dict_row

from ledger.db import plan_cache, wal_timeline
from ledger.db.statements import text_of

UNAVAILABLE = (OperationalError, InterfaceError)
MOST_ROWS_TO_PREPARE = 100


class Unusable(psycopg.OperationalError):
    """The database answers, but must not be used. It is handled like one that is unavailable.

    Its message continues "the database ...", and anyone may be shown it.
    """


def now() -> datetime:
    """Leases, permits and deadlines use one clock, however many machines there are."""
    moment: datetime = run("now")[0]["now"]
    return moment


def run(statement: str, *, size: int = 1, **params: Any) -> list[dict[str, Any]]:
    """Run the statement of this name in `sql/`."""
    text = text_of(statement)
    if text_of("timeline") in text:
        text = text.replace(text_of("timeline"), wal_timeline.expression())
    return query(text, size=size, **params)


def query(sql: str, *, size: int = 1, **params: Any) -> list[dict[str, Any]]:
    return execute(sql, params, size=size, row_factory=dict_row)


def execute(
    sql: str, params: dict[str, Any], *, size: int = 1, row_factory: RowFactory[Row]
) -> list[Row]:
    """`size` is about how many rows it is given. Only a small statement is prepared."""
    # Once, because each use of Django's `connection` looks it up again.
    wrapper = connections["default"]
    wrapper.ensure_connection()
    wrapper.validate_no_broken_transaction()
    with wrapper.wrap_database_errors:
        cursor = psycopg.Cursor(wrapper.connection, row_factory=row_factory)
        plan_cache.discard_if_stale(cursor, size)
        cursor.execute(sql, params, prepare=size <= MOST_ROWS_TO_PREPARE)
        return cursor.fetchall() if cursor.rownumber is not None else []


def array(values: Iterable[object]) -> str:
    """Ids as PostgreSQL spells an array. psycopg would look at each for its type, in Python."""
    return "{" + ",".join(map(str, values)) + "}"


def identity() -> str:
    """Names this database, as far as PostgreSQL can tell it from a copy or a restored one."""
    return str(run("database_identity")[0]["identity"])


def try_lock(name: str) -> bool:
    """Take an advisory lock until the commit. False if another transaction holds it."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(hashtext(%s))", [f"onceward {name}"])
        return bool(cursor.fetchone()[0])


def release() -> None:
    """Give this thread's connection back to the pool before waiting for something else."""
    if not connection.in_atomic_block:
        connection.close()
