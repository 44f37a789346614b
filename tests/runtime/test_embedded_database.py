import os
import subprocess

import psycopg
import pytest

from console.runtime import binaries, postgres
from console.runtime.errors import StartupError
from tests.support.waiting import missing


def query(server, sql):
    with psycopg.connect(host=str(server.sockets), user="onceward", autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


@pytest.mark.parametrize("source", ["system", "wheel"])
def test_data_stays_in_a_private_home_and_with_its_own_major_version(tmp_path, monkeypatch, source):
    if source == "wheel":
        monkeypatch.setattr(binaries, "_SYSTEM_FOLDERS", ())
        monkeypatch.setenv("PATH", os.defpath)
    elif "pgserver" in str(binaries.find(None)):
        missing("The system's PostgreSQL")
    home = tmp_path / ("a long name, with spaces " * 4)
    home.mkdir(mode=0o700)
    server = postgres.Server(home)
    with server.in_use():
        query(server, "CREATE TABLE kept AS SELECT 'Ä' ILIKE 'ä' AS folds")
        version = query(server, "SHOW server_version_num")
    assert server.process() is None
    monkeypatch.undo()
    with server.in_use():
        assert query(server, "SELECT folds FROM kept") is True
        assert query(server, "SHOW server_version_num") == version
    assert (home / "postgres/data/PG_VERSION").is_file()
    assert home.stat().st_mode & 0o777 == 0o700


def test_the_last_user_stops_it_and_a_reused_process_id_is_left_alone(tmp_path):
    server = postgres.Server(tmp_path)
    with server.in_use():
        with server.in_use():
            pass
        assert query(server, "SELECT 1") == 1
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (server.data / "postmaster.pid").write_text(f"{bystander.pid}\n")
        with server.in_use():
            assert query(server, "SELECT 1") == 1
        assert bystander.poll() is None


def test_the_wheel_has_every_major_version_that_a_home_may_hold():
    assert {16, 18} <= {binaries._major(folder) for folder in binaries.bundled()}


def test_an_upgrade_that_stopped_between_its_renames_is_finished_at_the_next_start(tmp_path):
    server = postgres.Server(tmp_path)
    with server.in_use():
        query(server, "CREATE TABLE kept AS SELECT 1 AS n")
    server.data.rename(server.folder / "next")
    with server.in_use():
        assert query(server, "SELECT n FROM kept") == 1


def test_a_named_folder_without_a_server_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCEWARD_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(StartupError, match="ONCEWARD_POSTGRES_BIN"):
        binaries.find(None)


@pytest.mark.parametrize(
    "name", ["DATABASE_URL", "CELERY_BROKER_URL", "ONCEWARD_URL", "ONCEWARD_TIME_ZONE"]
)
def test_a_wrong_variable_is_one_line(installation, name):
    installation.env[name] = "nonsense"
    done = installation.run("check", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith(f"onceward: {name}")
