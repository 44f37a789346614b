"""Bringing all content under the newest content key, a few rows at a time.

That is what an earlier release stored as it was, and what an earlier key encrypted. Each step
commits with its progress, and either form can be read, so it may be stopped at any point.
"""

import time
from typing import Any

from django.apps import apps
from django.db import OperationalError, connection, models, transaction
from psycopg.errors import LockNotAvailable

from ledger.encryption import ciphertext, keyring
from ledger.models import ContentKey
from ledger.models.fields import Encrypted
from ledger.workers import shutdown

ROWS_AT_ONCE = 200
BYTES_AT_ONCE = 32 << 20
SECONDS_AT_ONCE = 4

_registered: dict[type[models.Model], list[Encrypted]] = {}


def register(model: type[models.Model], name: str, field: Any) -> None:
    """Treat a column of a library's model as this `Encrypted` field."""
    field.set_attributes_from_name(name)
    _registered[model] = [field]


def is_behind() -> bool:
    return not ContentKey.objects.latest("number").covers_everything


def catch_up() -> None:
    stop_at = time.monotonic() + SECONDS_AT_ONCE
    try:
        while time.monotonic() < stop_at and not shutdown.stopping.is_set() and step():
            pass
    except OperationalError as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise


@transaction.atomic
def step() -> bool:
    """False once there is nothing left."""
    with connection.cursor() as cursor:
        # Shorter than PostgreSQL's wait for a deadlock, so that this is the one to give way.
        cursor.execute("SET LOCAL lock_timeout = '200ms'")
    key = ContentKey.objects.select_for_update().latest("number")
    if key.covers_everything:
        return False
    keyring.numbered(key.number)
    left = (m for m in apps.get_models() if _fields(m) and key.reached.get(m._meta.db_table, True))
    if model := next(left, None):
        table = model._meta.db_table
        key.reached[table] = _rewrite(model, key.reached.get(table), key.number)
    key.covers_everything = model is None
    key.save(update_fields=["reached", "covers_everything"])
    return True


def _fields(model: type[models.Model]) -> list[Any]:
    own = [f for f in model._meta.fields if isinstance(f, Encrypted) and model._meta.managed]
    return own + _registered.get(model, [])


def _rewrite(model: type[models.Model], after: str | None, number: int) -> str | None:
    """Returns the last row that it reached, or None at the table's end."""
    table, pk, fields = model._meta.db_table, model._meta.pk.column, _fields(model)
    columns = [f'"{field.column}"' for field in fields]
    sizes = " + ".join(f"coalesce(pg_column_size({column}), 0)" for column in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"""SELECT {pk}, {", ".join(columns)} FROM {table} WHERE {pk} = ANY(ARRAY(
                    SELECT {pk} FROM (
                        SELECT {pk}, sum({sizes}) OVER (ORDER BY {pk}) - ({sizes}) AS so_far
                        FROM {table} WHERE {f"{pk} > %(after)s" if after else "true"}
                        ORDER BY {pk} LIMIT {ROWS_AT_ONCE}) next
                    WHERE so_far < {BYTES_AT_ONCE}))
                ORDER BY {pk} FOR NO KEY UPDATE""",
            {"after": after},
        )
        rows = cursor.fetchall()
        for place, (field, column) in enumerate(zip(fields, columns, strict=True), start=1):
            cursor.executemany(
                f"UPDATE {table} SET {column} = %s WHERE {pk} = %s",
                [
                    (field.get_db_prep_save(field.from_db_value(row[place]), connection), row[0])
                    for row in rows
                    if _is_stale(field, row[place], number)
                ],
            )
    return str(rows[-1][0]) if rows else None


def _is_stale(field: Encrypted, stored: Any, number: int) -> bool:
    content = stored and field.content_of(stored)
    return bool(content) and ciphertext.key_of(content) < number
