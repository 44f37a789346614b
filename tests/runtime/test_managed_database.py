"""A PostgreSQL that someone else runs: a weak role, connection options, refused functions."""

import psycopg
import pytest
from django.conf import settings
from django.db import connection, transaction
from kombu import Connection
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from console.runtime import broker
from console.runtime.supervisor import Backoff
from ledger import db
from tests.support.cluster import Cluster
from tests.support.processes import Installation
from tests.support.waiting import eventually


def test_the_broker_keeps_every_connection_option(ledger):
    given = {"sslmode": "disable", "sslrootcert": "/a b.pem", "target_session_attrs": "read-write"}
    name = connection.settings_dict["NAME"]
    conninfo = make_conninfo(settings.DATABASE_CONNINFO, dbname=name, **given)
    options = {"conn_string": conninfo, "pool_size": 1, "pool_timeout": 30}
    transport = Connection(transport=broker.Transport, transport_options=options).transport
    client = transport._get_pgmq_client()
    with (pool := client.pool).connection() as made:
        assert given.items() <= made.info.get_parameters().items()
    client.close()
    assert pool.closed
    assert given.items() <= conninfo_to_dict(transport._get_notify_waiter()._dsn).items()


@pytest.mark.parametrize("refused", [1, 2])
def test_the_identity_does_without_functions_that_are_refused(ledger, refused):
    whole = db.identity().split("/")
    with transaction.atomic(), connection.cursor() as cursor:
        for function in ("pg_current_wal_lsn", "pg_control_checkpoint")[:refused]:
            cursor.execute(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
        cursor.execute("SET LOCAL ROLE pg_read_all_data")
        db.wal_timeline._timelines.clear()
        found = db.run("backlog", channel_id=0)[0]["database"], db.identity()
        db.wal_timeline._timelines.clear()
        transaction.set_rollback(True)
    assert set(found) == {"/".join(whole if refused == 1 else [whole[0], *whole[2:]])}


def test_a_part_that_keeps_dying_waits_longer_until_it_has_run_a_while():
    backoff, now, waits = Backoff(0), 0, []
    for ran_for in (1, 1, 1, 1, 1, 1, 1, 1, 60, 1):
        waits.append(backoff.died(now := now + ran_for))
        now += waits[-1]
        assert (backoff.is_due(now - 0.5), backoff.is_due(now)) == (False, True)
    assert waits == [0, 1, 2, 4, 8, 16, 30, 30, 0, 1]


@pytest.mark.slow
def test_a_worker_sends_under_the_role_and_fails_aloud_without_its_grants(tmp_path, provider):
    with Cluster() as cluster, Installation(tmp_path, DATABASE_URL=cluster.url) as installed:
        installed.env["ONCEWARD_ROLE_PASSWORD"] = "the-roles-password"
        installed.run("prepare", "--role", "runtime")
        with cluster.sql() as sql:
            sql.execute("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC")
        place = cluster.url.partition("@")[2]
        installed.env["DATABASE_URL"] = url = f"postgresql://runtime:the-roles-password@{place}"
        installed.apply({"name": "crm", "settings": {"url": provider.url}})
        worker = installed.start("worker")
        with psycopg.connect(url, autocommit=True) as sql:
            eventually(lambda: sql.execute("SELECT FROM ledger_heartbeat").rowcount)
        worker.terminate()
        assert worker.wait() == 0
        with cluster.sql() as sql:
            sql.execute("REVOKE SELECT ON ALL SEQUENCES IN SCHEMA pgmq FROM runtime")
        died = installed.run("worker", check=False)
    assert (died.returncode, "stopped by itself" in died.stderr) == (1, True)
