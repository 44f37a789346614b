"""Backups, moves and failover, through the real commands."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
import pytest

from console.runtime import binaries
from tests.support.cluster import PASSWORD, Cluster
from tests.support.processes import Installation
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def another(folder, name, **environment):
    (folder / name).mkdir()
    return Installation(folder / name, **environment)


def test_a_restore_does_not_send_again_what_left_after_the_backup(installation, provider, tmp_path):
    installation.apply({"name": "crm", "settings": {"url": provider.url}})
    app, backup = installation.client(), tmp_path / "ledger.dump"
    support = installation.token("--person", "support1")
    installation.serve("web")
    waiting = app.submit("crm", key="k", wait=False).json()["id"]
    installation.run("backup", backup)
    assert "exists" in installation.run("backup", backup, check=False).stderr
    assert "not empty" in installation.run("restore", backup, check=False).stderr
    assert backup.stat().st_mode & 0o077 == 0
    installation.start("worker")
    installation.start("schedule")
    app.reaches(waiting, "accepted")

    with another(tmp_path, "restored") as restored:
        (cut := tmp_path / "cut.dump").write_bytes(backup.read_bytes()[:-2000])
        assert restored.run("restore", cut, check=False).returncode == 1
        assert "Rows in doubt: 1." in restored.run("restore", backup).stdout
        restored.serve()
        app = restored.client(token=app.token)
        assert app.submit("crm", key="k").json()["state"] == "unknown"
        restored.client(token=support).post("/channels/crm/resume", json={"reason": "Checked."})
        assert app.submit("crm").json()["state"] == "accepted"
    assert provider.copies[waiting] == 1


def test_a_backup_comes_back_only_with_its_keys(installation, provider, tmp_path):
    settings = {"url": provider.url, "secret_headers": {"X-Key": "CRM_KEY"}}
    installation.apply()
    installation.run("secret", "set", "CRM_KEY", typed="hunter2_sesame")
    installation.apply({"name": "crm", "settings": settings})
    token, backup = installation.token("--service", "quotes"), tmp_path / "ledger.dump"
    installation.run("audit", "checkpoint")
    installation.run("backup", backup)
    (keys := tmp_path / "elsewhere").write_bytes(Path(f"{backup}.keys").read_bytes())
    assert Path(f"{backup}.keys").stat().st_mode & 0o077 == 0
    Path(f"{backup}.keys").unlink()
    with another(tmp_path, "keyless") as keyless:
        assert "--keys" in keyless.run("restore", backup, "--nothing-lost", check=False).stderr
        assert keyless.run("restore", backup, "--nothing-lost", "--keys", keys).stderr == ""
        assert "cannot be read" not in keyless.run("secret", "list").stdout
        assert "intact" in keyless.run("audit", "verify").stdout
        keyless.env["ONCEWARD_SECRET_KEY"] = "another key"
        for command in ("worker", "serve", "prepare"):
            assert "key that this process lacks" in keyless.run(command, check=False).stderr
    key = (installation.home / "secret_key").read_text().strip()
    with another(tmp_path, "restored", ONCEWARD_SECRET_KEY=key) as restored:
        assert "Warning" not in restored.run("restore", backup, "--nothing-lost").stderr
        restored.serve()
        app = restored.client(token=token)
        app.reaches(app.submit("crm").json()["id"], "accepted")
    assert [request.headers["X-Key"] for request in provider.requests] == ["hunter2_sesame"]


def test_moving_from_the_bundled_database_to_an_older_outside_one_keeps_everything(
    installation, provider, tmp_path
):
    installation.env["ONCEWARD_POSTGRES_BIN"] = str(next(binaries.bundled()))
    installation.run("prepare")
    del installation.env["ONCEWARD_POSTGRES_BIN"]
    installation.apply({"name": "crm", "settings": {"url": provider.url}})
    app = installation.client()
    web = installation.serve("web")
    waiting = app.submit("crm", key="k", wait=False).json()["id"]
    web.terminate()
    web.wait()
    verified = installation.run("audit", "verify").stdout
    (tmp_path / "checkpoint").write_text(installation.run("audit", "checkpoint").stdout)
    installation.run("backup", "ledger.dump")
    with Cluster() as cluster:
        with cluster.sql() as sql:
            assert sql.info.server_version // 10_000 < installation.database.major() == 18
        installation.env["DATABASE_URL"] = cluster.url
        installation.run("restore", "ledger.dump", "--nothing-lost")
        checked = installation.run("audit", "verify", "--checkpoint", "checkpoint").stdout
        assert "intact" in verified
        assert "intact" in checked
        installation.serve()
        app.reaches(waiting, "accepted")
        assert app.submit("crm", key="k").json()["id"] == waiting
        installation.run("backup", "outside.dump")
        del installation.env["DATABASE_URL"]
        assert "DATABASE_URL" in installation.run("worker", check=False).stderr
    assert provider.copies == {waiting: 1}


def test_the_embedded_database_moves_to_a_newer_major_version(installation, provider):
    installation.apply({"name": "crm", "settings": {"url": provider.url}})
    app, old = installation.client(), installation.database.major()
    web = installation.serve("web")
    waiting = app.submit("crm", key="k", wait=False).json()["id"]
    assert "stop Onceward" in installation.run("postgres", "upgrade", check=False).stderr
    web.terminate()
    web.wait()
    installation.run("postgres", "upgrade")
    assert installation.database.major() == binaries.newest_major() > old
    installation.serve()
    app.reaches(waiting, "accepted")
    assert app.submit("crm", key="k").json()["id"] == waiting
    assert provider.copies == {waiting: 1}


def test_a_synchronous_standby_takes_over_under_load(installation, provider):
    acknowledged, keys, done = {}, count(), threading.Event()

    def call():
        while not done.is_set():
            key = f"k{next(keys)}"
            answer = eventually(lambda key=key: submit(key), 120)
            acknowledged[key] = answer["id"]

    def submit(key):
        try:
            answer = app.submit("crm", {"key": key}, key=key, wait=False)
        except httpx.TransportError:
            return None
        return answer.is_success and answer.json()

    with Cluster() as primary, Cluster(standby_of=primary) as standby:
        with primary.sql() as sql:
            sql.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            sql.execute("SELECT pg_reload_conf()")
            eventually(sql_says(sql, "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'"))
        installation.env["DATABASE_URL"] = (
            f"postgresql://owner:{PASSWORD}@/postgres?host=127.0.0.1,127.0.0.1"
            f"&port={primary.port},{standby.port}&target_session_attrs=read-write"
        )
        channel = {"name": "crm", "timeout": "2s", "lease": "5s", "settings": {"url": provider.url}}
        installation.apply(channel)
        app = installation.client()
        installation.serve()
        with ThreadPoolExecutor(4) as callers:
            calling = [callers.submit(call) for _ in range(4)]
            try:
                eventually(lambda: len(provider.effects) > 100)
                primary.crash()
                standby.run("pg_ctl", "promote")
                before = len(acknowledged)
                eventually(lambda: len(acknowledged) > before + 100)
            finally:
                done.set()
        for caller in calling:
            caller.result()
        with standby.sql() as sql:
            eventually(sql_says(sql, "SELECT FROM ledger_flow WHERE paused_by = 'system:restore'"))
            installation.run("recover", "--nothing-lost", "--reason", "Synchronous failover.")
            busy = sql_says(sql, "SELECT FROM ledger_intent WHERE state IN ('queued', 'in_flight')")
            eventually(lambda: not busy())
            rows = sql.execute("SELECT key, id::text, state FROM ledger_intent").fetchall()
    assert {key: intent for key, intent, _ in rows} == acknowledged
    assert set(provider.copies.values()) == {1}
    assert {intent for _, intent, state in rows if state == "accepted"} <= set(provider.copies)
    assert {state for *_, state in rows} <= {"accepted", "unknown"}


def sql_says(sql, query):
    return lambda: sql.execute(query).rowcount
