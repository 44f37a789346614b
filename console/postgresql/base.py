"""Django's PostgreSQL backend, with a pool that recovers at once from a database restart."""

import select
from typing import Any

from django.db.backends.postgresql import base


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
