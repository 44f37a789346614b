"""The database's clock, and the named statements in `sql/`."""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from django.db import InterfaceError, OperationalError, connection

AWAY = (OperationalError, InterfaceError)


def now() -> datetime:
    """Leases, permits and deadlines use one clock, however many machines there are."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement_timestamp()")
        moment: datetime = cursor.fetchone()[0]
    return moment


def run(statement: str, **params: Any) -> list[dict[str, Any]]:
    with connection.cursor() as cursor:
        cursor.execute(_text(statement), params)
        names = [column.name for column in cursor.description or ()]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []


def site() -> str:
    """Names this database, as far as PostgreSQL can tell it from a copy or a restored one."""
    return str(run("site")[0]["site"])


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
def _text(statement: str) -> str:
    return (Path(__file__).parent / "sql" / f"{statement}.sql").read_text(encoding="utf-8")
