"""What PostgreSQL's own tools do to a database shows in the result of `database_identity.sql`."""

import subprocess

import pytest

from console.runtime import binaries
from ledger.db.statements import text_of
from tests.support.cluster import PASSWORD, Cluster
from tests.support.processes import Installation
from tests.support.waiting import eventually

IDENTITY = text_of("database_identity")


def identity(cluster):
    with cluster.sql() as sql:
        return sql.execute(IDENTITY).fetchone()[0]


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with Cluster() as cluster:
        with cluster.sql() as sql:
            sql.execute("CREATE TABLE ledger_intent ()")
        yield cluster


def test_a_crash_is_no_restore_but_a_loaded_dump_is(cluster):
    before = identity(cluster)
    cluster.crash()
    cluster.start()
    assert identity(cluster) == before
    dump = subprocess.check_output([cluster.programs / "pg_dump", "-Fc", cluster.url])
    loading = [cluster.programs / "pg_restore", "--clean", "-d", cluster.url]
    subprocess.run(loading, input=dump, check=True)
    assert identity(cluster) != before


def test_a_recovery_to_a_point_in_time_is_noticed(cluster):
    before = identity(cluster)
    copy = cluster.folder / "copy"
    backing_up = [cluster.programs / "pg_basebackup", "-N", "-c", "fast", "-d", cluster.url]
    subprocess.run([*backing_up, "-D", copy], check=True, **binaries.as_server_account())
    cluster.crash()
    cluster.data = copy
    (copy / "recovery.signal").touch()
    with (copy / "postgresql.auto.conf").open("a") as settings:
        settings.write(
            "restore_command = 'false'\nrecovery_target = immediate\n"
            "recovery_target_action = promote\n"
        )
    cluster.start()
    with cluster.sql() as sql:
        eventually(lambda: sql.execute("SELECT WHERE NOT pg_is_in_recovery()").rowcount)
    assert identity(cluster) != before


def test_an_upgrade_is_noticed(cluster):
    before = identity(cluster)
    cluster.run("pg_ctl", "stop")
    with Cluster() as new:
        new.run("pg_ctl", "stop")
        programs = ["-b", cluster.programs, "-B", new.programs, "-U", "owner", "-N"]
        places = ["-d", cluster.data, "-D", new.data, "-p", str(new.port), "-P", str(new.port)]
        options = binaries.as_server_account() | {"cwd": new.folder}
        options["env"]["PGPASSWORD"] = PASSWORD
        subprocess.run([new.programs / "pg_upgrade", *programs, *places], check=True, **options)
        new.start()
        assert identity(new) != before


def test_a_command_says_when_the_database_was_never_prepared(cluster, tmp_path):
    with Installation(tmp_path, DATABASE_URL=cluster.url) as installed:
        refused = installed.run("ready", check=False)
    assert refused.stderr == "onceward: the database is not up to date. Run `onceward prepare`.\n"
