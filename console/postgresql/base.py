"""Django's PostgreSQL backend, tuned, and with a pool that recovers at once from a restart."""

import select
from datetime import UTC, datetime
from typing import Any

from django.db.backends.postgresql import base
from psycopg.abc import Buffer
from psycopg.adapt import Loader


class TimeLoader(Loader):
    """Django's own parses each time in Python, which is most of the cost of reading a row."""

    timezone = UTC

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(str(data, "ascii"))


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: Any) -> Any:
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

    def _configure_connection(self, connection: Any) -> bool:
        # Compiling a plan, or making it again for each use, takes longer than our queries do.
        connection.execute("SET jit = off; SET plan_cache_mode = force_generic_plan")
        connection.execute("SET DateStyle = ISO")
        connection.adapters.register_loader("timestamptz", TimeLoader)
        super()._configure_connection(connection)  # type: ignore[misc]
        return True
