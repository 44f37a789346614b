"""Django's PostgreSQL backend, with a pool that checks its connections and survives a restart."""

import math
import select
import time
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.postgresql import base
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from console.postgresql import session

# A connection that was checked this recently leaves the pool without a round trip.
CHECK_SECONDS = 1.0

_checked_at: WeakKeyDictionary[session.Connection, float] = WeakKeyDictionary()


class TimeLoader(Loader):
    """Django's own parses each time in Python, which is most of the cost of reading a row."""

    timezone = UTC

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(str(data, "ascii"))


class DatabaseWrapper(base.DatabaseWrapper):
    _schema_checked_at = -math.inf

    def get_new_connection(self, conn_params: Any) -> Any:
        connection = self._live_connection(conn_params)
        if time.monotonic() - _checked_at.get(connection, -math.inf) >= CHECK_SECONDS:
            try:
                self._check(connection)
            except BaseException:
                if self.pool:
                    self.pool.putconn(connection)
                raise
        return connection

    def _live_connection(self, conn_params: Any) -> Any:
        # An idle connection has something to read only if the server has hung up. Asking the
        # socket costs no round trip, and the pool's own check sleeps between dead connections.
        while True:
            connection = super().get_new_connection(conn_params)
            socket = select.poll()
            socket.register(connection.fileno(), select.POLLIN)
            if not (self.pool and socket.poll(0)):
                return connection
            connection.close()
            self.pool.putconn(connection)
            session.recheck_pooler()

    def _check(self, connection: Any) -> None:
        connection.autocommit = True
        is_fresh = time.monotonic() - self._schema_checked_at < CHECK_SECONDS
        session.check(connection, session_only=is_fresh and connection in _checked_at)
        if not is_fresh:
            DatabaseWrapper._schema_checked_at = time.monotonic()
        if connection not in _checked_at:
            connection.adapters.register_loader("timestamptz", TimeLoader)
            super()._configure_connection(connection)  # type: ignore[misc]
        _checked_at[connection] = time.monotonic()

    def _configure_connection(self, connection: Any) -> bool:
        """Left to `_check`. The pool calls this in a thread of its own, and hides its errors."""
        return False
