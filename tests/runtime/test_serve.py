"""Real processes, the embedded database and the embedded broker."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from tests.support.endpoint import ACCEPT, STALL, FakeEndpoint, by_request
from tests.support.processes import Installation
from tests.support.waiting import eventually, together

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with FakeEndpoint() as provider, Installation(tmp_path_factory.mktemp("serve")) as installed:
        provider.otherwise = by_request(lambda r: STALL if r.path == "/hang" else ACCEPT)
        installed.serve()
        installed.apply(
            {
                "name": "crm",
                "settings": {"url": f"{provider.url}/ok"},
                "timeout": "8s",
                "lease": "9s",
            },
            {"name": "hanging", "settings": {"url": f"{provider.url}/hang"}, "timeout": "2m"},
            {
                "name": "brief",
                "settings": {"url": f"{provider.url}/hang"},
                "timeout": "3s",
                "lease": "4s",
            },
        )
        yield installed, provider, installed.client()


def test_a_new_server_says_how_to_make_an_admin_and_keeps_its_key_private(running):
    installed, _, _ = running
    assert "onceward admin create" in installed.log.read_text()
    assert (installed.home / "secret_key").stat().st_mode & 0o077 == 0
    assert "DEBUG" not in httpx.get(f"{installed.url}/nothing").text
    assert "onceward-demo" not in httpx.get(f"{installed.url}/accounts/login/").text
    with installed.sql() as sql:
        shown = [
            sql.execute(f"SHOW {name}").fetchone()[0] for name in ("fsync", "listen_addresses")
        ]
    assert shown == ["on", ""]


def test_ten_at_once_give_one_effect_and_ten_identical_bodies(running):
    _, provider, app = running
    responses = together(10, lambda _: app.submit("crm", key="ten"))
    assert {(r.status_code, r.content) for r in responses} == {(200, responses[0].content)}
    assert provider.copies[responses[0].json()["id"]] == 1


def test_chunked_oversized_and_international_requests(running):
    _, _, app = running
    parts = [b'{"channel": "crm", ', b'"payload": [1]}']
    key = {"Idempotency-Key": "chunked"}
    assert app.post("/intents", content=iter(parts), headers=key).json()["state"] == "accepted"
    assert app.submit("crm", key="clé".encode(), reference="r").json()["code"] == "invalid_key"
    large = b" " * (26 << 20)
    for content in (large, iter([large])):
        assert app.post("/intents", content=content, headers=key).json()["code"] == "too_large"


def test_a_killed_worker_leaves_an_unknown_that_is_not_resent(running):
    installed, provider, app = running
    provider.release.clear()
    intent = app.submit("brief", wait=False).json()["id"]
    eventually(lambda: provider.copies[intent])
    installed.child("worker").kill()
    assert app.reaches(intent, "unknown")["case"]["owner"]
    app.reaches(app.submit("crm").json()["id"], "accepted")
    assert provider.copies[intent] == 1


def test_200_waiting_callers_on_a_hanging_provider_stall_nothing_else(running):
    installed, provider, app = running
    provider.release.clear()
    with ThreadPoolExecutor(200) as callers, installed.sql() as sql:
        waiting = [
            callers.submit(app.submit, "hanging", {"caller": n}, run_id="waiting")
            for n in range(200)
        ]
        recorded = "SELECT count(*) FROM ledger_intent WHERE run_id = 'waiting'"
        eventually(lambda: sql.execute(recorded).fetchone()[0] == 200)
        assert httpx.get(f"{installed.url}/healthz", timeout=60).status_code == 200
        assert httpx.get(f"{installed.url}/accounts/login/", timeout=60).status_code == 200
        assert app.submit("crm").json()["state"] == "accepted"
        assert not all(call.done() for call in waiting)
        provider.release.set()
        ids = [call.result().json()["id"] for call in waiting]
    eventually(lambda: all(provider.copies[intent] for intent in ids))
    assert {provider.copies[intent] for intent in ids} == {1}


def test_slow_uploads_hold_no_database_connection(running):
    installed, _, app = running
    head = f"POST /api/v1/intents HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {app.token}\r\n"
    with ExitStack() as uploads:
        for _ in range(30):
            upload = uploads.enter_context(socket.create_connection(("127.0.0.1", installed.port)))
            upload.sendall(f"{head}Content-Length: 99\r\n\r\n{{".encode())
        assert [app.submit("crm").status_code for _ in range(5)] == [200] * 5


def test_a_batch_whose_worker_dies_loses_and_repeats_nothing(running):
    installed, provider, app = running
    provider.release.clear()
    channels = ["brief" if number == 57 else "crm" for number in range(100)]
    items = [{"key": f"b{n}", "channel": name, "payload": n} for n, name in enumerate(channels)]
    ids = [
        item["id"] for item in app.post("/batches/b/items", json={"items": items}).json()["items"]
    ]
    eventually(lambda: provider.copies[ids[57]])
    installed.child("worker").kill()
    app.post("/batches/b/items", json={"items": items})
    eventually(lambda: set(app.get("/batches/b").json()["states"]) <= {"accepted", "unknown"})
    states = {item["id"]: item["state"] for item in app.get("/batches/b/items").json()["items"]}
    assert (list(states), states[ids[57]]) == (ids, "unknown")
    assert all(
        provider.copies[i] == 1 or (provider.copies[i], states[i]) == (0, "unknown") for i in ids
    )
    provider.release.set()


def test_the_running_server_seals_and_the_command_verifies(running):
    installed, _, _ = running
    with installed.sql() as sql:
        eventually(lambda: sql.execute("SELECT count(*) FROM console_checkpoint").fetchone()[0])
    assert "intact" in installed.run("audit", "verify").stdout


def test_a_busy_port_is_one_line(running):
    installed, _, _ = running
    second = installed.run("serve", "--port", str(installed.port), check=False)
    assert second.returncode == 1
    assert second.stderr.startswith("onceward: cannot listen on")
    assert httpx.get(f"{installed.url}/healthz").status_code == 200


@pytest.fixture
def mid_call(installation, provider):
    """A server with one call open at the provider."""
    installation.apply({"name": "crm", "settings": {"url": provider.url}, "timeout": "1m"})
    app = installation.client()
    installation.serve()
    provider.will(STALL)
    intent = app.submit("crm", key="k", wait=False).json()["id"]
    eventually(lambda: provider.effects)
    return app, intent


def test_sigterm_finishes_open_calls_and_leaves_nothing_running(installation, provider, mid_call):
    app, intent = mid_call
    family = installation.server.children(recursive=True)
    schedule = installation.child("schedule")
    installation.server.terminate()
    eventually(lambda: not is_alive(schedule))
    provider.release.set()
    assert installation.server.wait(60) == 0
    assert not any(map(is_alive, family))
    assert installation.database.process() is None
    installation.serve()
    assert (app.row(intent)["state"], len(provider.effects)) == ("accepted", 1)
    assert "Traceback" not in installation.log.read_text()


def test_sigterm_also_finishes_a_call_that_a_waiting_caller_began(installation, provider):
    installation.apply({"name": "crm", "settings": {"url": provider.url}, "timeout": "1m"})
    app, worker = installation.client(), installation.start("worker")
    installation.serve("web", "--wait-for-worker")
    with installation.sql() as sql:
        listening = "SELECT FROM pg_stat_activity WHERE query = 'LISTEN onceward_work'"
        eventually(lambda: sql.execute(listening).rowcount)
    provider.will(STALL)
    with ThreadPoolExecutor(1) as caller:
        answer = caller.submit(app.submit, "crm")
        eventually(lambda: provider.effects)
        worker.terminate()
        with pytest.raises(psutil.TimeoutExpired):
            worker.wait(3)
        provider.release.set()
        assert answer.result().json()["state"] == "accepted"
    assert worker.wait(60) == 0


def test_a_reply_that_arrives_while_the_database_is_away_is_kept(installation, provider, mid_call):
    app, intent = mid_call
    # Frozen, the supervisor cannot start the database again until the reply has arrived.
    installation.server.suspend()
    installation.database.process().send_signal(signal.SIGQUIT)
    eventually(lambda: installation.database.process() is None)
    provider.release.set()
    assert app.get("/intents").json()["code"] == "unavailable"
    installation.server.resume()
    row = app.reaches(intent, "accepted")
    assert (row["result"]["id"], row["attempts"][0]["answered_late"]) == ("effect-1", False)
    app.reaches(app.submit("crm").json()["id"], "accepted")
    assert len(provider.effects) == 2


@pytest.mark.parametrize("victims", ["the supervisor", "everything"])
def test_the_next_start_recovers_from_kill_9(installation, provider, mid_call, victims):
    app, intent = mid_call
    family = [installation.server]
    if victims == "everything":
        family += installation.server.children(recursive=True)
        with installation.sql() as sql:
            sql.execute("SET session_replication_role = replica")
            sql.execute("UPDATE ledger_attempt SET lease_until = now() + interval '3 seconds'")
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    provider.release.set()
    eventually(lambda: not installation.answers())
    installation.serve()
    app.reaches(intent, "unknown" if victims == "everything" else "accepted")
    assert app.submit("crm", key="k").headers["Idempotent-Replayed"] == "true"
    app.reaches(app.submit("crm").json()["id"], "accepted")
    assert provider.copies[intent] == 1


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
