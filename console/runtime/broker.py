"""The embedded broker: kombu's pgmq transport, in the ledger's own PostgreSQL.

kombu drops and makes its queue's trigger whenever a process connects, which fails when two do so
at once. Here the queue and its trigger are made once, with the migrations.
"""

from typing import Any

import psycopg
from kombu.transport import pgmq
from pgmq import PGMQueue, install_pgmq_from_sql
from psycopg_pool import ConnectionPool

from console.postgresql import session

_QUEUE = """
SELECT pgmq.create('onceward');
CREATE FUNCTION pgmq.onceward_ring() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('pgmq.q_onceward.INSERT', '');
    RETURN NULL;
END $$;
CREATE TRIGGER ring AFTER INSERT ON pgmq.q_onceward EXECUTE FUNCTION pgmq.onceward_ring();
"""


def install(connection: psycopg.Connection) -> None:
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'pgmq'").rowcount:
        install_pgmq_from_sql(conn=connection)
    if not connection.execute("SELECT FROM pg_proc WHERE proname = 'onceward_ring'").rowcount:
        connection.execute(_QUEUE)


def _commit_durably(connection: psycopg.Connection) -> None:
    with connection.transaction():
        connection.execute(session.DURABLE_COMMITS)


class Channel(pgmq.Channel):
    def _new_queue(self, queue: str, **options: Any) -> None:
        pass

    def _maybe_enable_notify(self, queue: str, queue_name: str | None = None) -> None:
        self.connection._register_notify_queue(queue)  # type: ignore[attr-defined]


class Transport(pgmq.Transport):
    """pgmq keeps only five parts of a connection string, so it is given its connections."""

    Channel = Channel

    def _create_pgmq_client(self) -> PGMQueue:
        options = self._options
        pool = ConnectionPool(
            options["conn_string"],
            min_size=1,
            max_size=options["pool_size"],
            timeout=options["pool_timeout"],
            configure=_commit_durably,
            open=True,
        )
        client = PGMQueue(
            pool=pool,
            conn_string=options["conn_string"],
            vt=Channel.default_visibility_timeout,
            init_extension=False,
        )
        # So that closing the client closes it.
        client._own_pool = True
        return client

    def _get_notify_waiter(self) -> Any:
        self._notify_waiter: Any = self._notify_waiter or pgmq._NotifyWaiter(
            self._options["conn_string"]
        )
        return self._notify_waiter

    @property
    def _options(self) -> dict[str, Any]:
        assert self.client is not None
        return self.client.transport_options or {}
