"""Query sets that are compiled once and prepared, for the reads that most pages make.

Django takes longer to build and compile such a query than PostgreSQL takes to run it. Without this,
a case's page takes half as long again.
"""

from copy import copy
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from psycopg.rows import tuple_row

from ledger import db

Row = TypeVar("Row")


def param(name: str) -> Any:
    """Stands in a filter for the value that each call gives under this name."""
    return RawSQL(f"%%({name})s", ())


def array_param(name: str, of: str) -> Any:
    """As `param`, for an `in` filter. Each call gives a `db.array` of this SQL type."""
    return RawSQL(f"SELECT unnest(%%({name})s::{of}[])", ())


class Compiled(Generic[Row]):
    def __init__(self, rows: QuerySet[Any, Row]) -> None:
        self._rows = rows

    def __call__(self, *, size: int = 1, **params: Any) -> list[Row]:
        shared, sql = self._compiled
        found = db.execute(sql, params, size=size, row_factory=tuple_row)
        if not found:
            return []
        # Django makes its objects of these rows, as if it had fetched them.
        rows: Any = self._rows.all()
        compiler = copy(shared)
        compiler.execute_sql = lambda *_, **__: [[row[: shared.col_count] for row in found]]
        rows.query.get_compiler = lambda *_, **__: compiler
        return list(rows)

    def first(self, **params: Any) -> Row | None:
        return next(iter(self(**params)), None)

    def count(self, **params: Any) -> int:
        [found] = db.query(f"SELECT count(*) FROM ({self._compiled[1]}) counted", **params)
        return int(found["count"])

    @cached_property
    def _compiled(self) -> tuple[Any, str]:
        compiler = self._rows.all().query.get_compiler("default")
        try:
            sql, constants = compiler.as_sql()
        except EmptyResultSet:
            return compiler, "SELECT WHERE false"
        # Constants are written into the text, so that partial indexes still serve.
        escaped = [c.replace("%", "%%") if isinstance(c, str) else c for c in constants]
        return compiler, connection.ops.compose_sql(sql, escaped)  # type: ignore[attr-defined]
