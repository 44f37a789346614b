"""How this server lets its WAL timeline be read, which is part of a database's identity."""

from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db import connection

from ledger.db.statements import text_of

_timelines: WeakKeyDictionary[psycopg.Connection[Any], str] = WeakKeyDictionary()
# Classes of SQLSTATE that mean "not here", as against "not now".
_REFUSED = ("0A", "42", "55", "P0", "XX")


def expression() -> str:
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
