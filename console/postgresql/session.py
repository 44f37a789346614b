"""What every connection is set to, and what it must show before it is used."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.conf import settings

from console.postgresql import version
from ledger import db
from ledger.encryption import keyring

Connection = psycopg.Connection[Any]

# Set in processes that record or send. Others, such as a backup, may use a database as it is.
serving = threading.Event()

# `on` also waits for a synchronous standby's disk, and only `remote_apply` waits for more. A value
# of the session's own outlasts a reload of the server's settings.
DURABLE_COMMITS = """
    RESET synchronous_commit;
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
                      WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)
"""
# Compiling a plan, or making it again for each use, takes longer than our queries do. A check that
# follows a lock must see what was committed while it waited, which needs READ COMMITTED.
_SET_UP = """
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET DateStyle = ISO;
    SET default_transaction_isolation = 'read committed'; SET onceward.session = %s;
    SELECT pg_advisory_lock_shared(%s, %s)
"""
_STATE = "SELECT current_setting('onceward.session', true), current_setting('fsync')"
_POOLED = (
    "is behind a pooler in transaction or statement mode. Use session mode, or connect directly"
)
_NOT_DURABLE = "runs with fsync = off, so a crash could erase the record of a send. Set it to on"

_names: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()
_sessions_are_kept = threading.Event()


@contextmanager
def connect() -> Iterator[Connection]:
    """A checked connection outside the pool."""
    with _open() as connection:
        check(connection)
        yield connection


def check(connection: Connection, *, session_only: bool = False) -> None:
    """Raises `db.Unusable`. It is repeated, since a server's settings can change while it runs.

    `session_only` leaves out the schema and the keys, which are the same for every connection.
    """
    if connection not in _names:
        _set_up(connection)
    name, fsync = _row(connection, _STATE)
    if name != _names[connection]:
        connection.close()
        recheck_pooler()
        raise db.Unusable(_POOLED)
    connection.execute(DURABLE_COMMITS)
    if serving.is_set():
        if not session_only:
            version.require_same(connection)
            keyring.load(connection)
        if fsync != "on" and not settings.ALLOW_FSYNC_OFF:
            raise db.Unusable(_NOT_DURABLE)


def recheck_pooler() -> None:
    """After a lost connection, since what answers next may be set up in another way."""
    _sessions_are_kept.clear()


def _open() -> Connection:
    return psycopg.connect(
        settings.DATABASE_CONNINFO, autocommit=True, cursor_factory=psycopg.ClientCursor
    )


def _set_up(connection: Connection) -> None:
    # First, so that no setting or lock is left on a session that others share.
    if not _sessions_are_kept.is_set():
        _require_own_session(connection)
        _sessions_are_kept.set()
    name = secrets.token_hex(8)
    connection.execute(_SET_UP, [name, version.CONNECTED, version.number()])
    no_migration = f"SELECT pg_try_advisory_xact_lock_shared({version.MIGRATING}, 0)"
    if serving.is_set() and not _row(connection, no_migration)[0]:
        connection.close()
        raise db.Unusable("is being migrated")
    _names[connection] = name


def _require_own_session(connection: Connection) -> None:
    """A pooler does not tell its mode, but it shows in which server process answers whom."""

    def process(of: Connection) -> int:
        return int(_row(of, "SELECT pg_backend_pid()")[0])

    # A pooler greets its clients with a process id of its own making.
    if (ours := process(connection)) == connection.info.backend_pid:
        return
    with _open() as other:
        # Twice each, which defeats both taking the latest server process and taking them in turn.
        for each in (connection, other, other, connection) * 3:
            if (process(each) == ours) != (each is connection):
                raise db.Unusable(_POOLED)


def _row(connection: Connection, sql: str) -> tuple[Any, ...]:
    row: tuple[Any, ...] = connection.execute(sql).fetchall()[0]
    return row
