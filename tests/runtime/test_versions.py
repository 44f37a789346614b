"""No migration runs under another version's processes, and no process on another's schema."""

from contextlib import contextmanager

import psycopg
import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from psycopg.conninfo import make_conninfo

from console.postgresql import session, version
from console.runtime import other_versions, schema
from ledger import db
from ledger.db.statements import text_of
from ledger.errors import Conflict
from tests.support.server import free_port
from tests.support.waiting import eventually

# How 0.1.0 and 0.2.0 begin each connection.
RELEASED = "SET jit = off; SET plan_cache_mode = force_generic_plan"
FROM_THE_FUTURE = (
    "INSERT INTO django_migrations (app, name, applied) VALUES ('ledger', '9999_later', now())"
)


@contextmanager
def connected(*statements, **options):
    conninfo = make_conninfo(settings.DATABASE_CONNINFO, **options)
    with psycopg.connect(conninfo, autocommit=True) as other:
        for statement in statements:
            other.execute(statement)
        yield other


@pytest.fixture
def seen(ledger, monkeypatch):
    """Whether a connection is named as another version's. Earlier tests may have left their own."""
    monkeypatch.setattr(other_versions, "TIMEOUT_SECONDS", 0)

    def look(other, role="NONE"):
        with session.connect() as own:
            own.execute(f"SET ROLE {role}")
            return other.info.backend_pid in other_versions.connections(own)

    return look


@pytest.mark.parametrize(
    ("last", "name", "is_ours"),
    [
        (RELEASED, "", True),
        ("COMMIT", "billing-ledger", True),
        ("SELECT FROM ledger_intent", "", True),
        ("LISTEN onceward_work", "", True),
        (text_of("now"), "", True),
        (f"SELECT 1, pg_advisory_lock_shared({version.CONNECTED}, 7)", "psql", True),
        ("SELECT FROM ledger_intent", "psql", False),
        ("SELECT count(*) FROM pg_stat_database", "", False),
        ("DISCARD ALL", "", False),
    ],
)
def test_other_versions_are_told_from_bystanders(seen, last, name, is_ours):
    with connected(last, application_name=name) as other:
        assert seen(other) is is_ours


def test_this_version_is_no_other(seen):
    db.query("SELECT FROM ledger_intent")
    assert not seen(connection.connection)


def test_a_role_whose_statements_are_hidden_counts_if_it_may_write(seen):
    with connected("CREATE ROLE unseen LOGIN") as admin, connected(user="unseen") as other:
        assert not seen(other, role="pg_read_all_data")
        admin.execute("GRANT INSERT ON ledger_intent TO unseen")
        assert seen(other, role="pg_read_all_data")
        admin.execute("DROP OWNED BY unseen; DROP ROLE unseen")


def test_a_release_stops_a_migration_but_not_a_command_with_nothing_to_migrate(seen, monkeypatch):
    with connected(RELEASED):
        schema.migrate()
        monkeypatch.setattr(schema, "_is_current", lambda executor: False)
        with pytest.raises(Conflict, match="another version"):
            schema.migrate()
        with pytest.raises(CommandError, match="another version"):
            call_command("migrate")


def test_a_release_that_starts_after_the_upgrade_can_neither_record_nor_seal(ledger):
    with connected(RELEASED) as release:
        for statement in (
            "INSERT INTO console_unsealed (kind, entry_ids) VALUES (1, '{1}')",
            "DELETE FROM console_unsealed",
        ):
            with pytest.raises(psycopg.OperationalError, match="newer version"):
                release.execute(statement)


def test_nothing_starts_serving_during_a_migration(ledger, monkeypatch):
    monkeypatch.setattr(session.serving, "is_set", lambda: True)
    with (
        connected(f"SELECT pg_advisory_lock({version.MIGRATING}, 0)"),
        pytest.raises(db.Unusable, match="being migrated"),
        session.connect(),
    ):
        pass


@pytest.mark.slow
def test_every_process_stops_when_the_schema_moves_and_none_starts_on_it(installation, provider):
    channel = {"name": "crm", "settings": {"url": provider.url}}
    installation.apply(channel)
    serve = installation.serve("serve", "--smtp-port", str(free_port()))
    installation.apply(channel)
    installation.port = free_port()
    installation.url = f"http://127.0.0.1:{installation.port}"
    web = installation.serve("web")
    with installation.database.in_use():
        with installation.sql() as sql:
            sql.execute(FROM_THE_FUTURE)
        assert (serve.wait(60), web.wait(60)) == (1, 1)
        # Those two, and the four parts of `serve` unless it stopped them first.
        assert installation.log.read_text().count("migrated by a newer version") >= 2
        eventually(lambda: not installation.answers())
        for command in ("worker", "schedule", "ready", "prepare"):
            refused = installation.run(command, check=False)
            assert (refused.returncode, "newer version" in refused.stderr) == (1, True), command
