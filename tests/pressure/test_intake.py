import io
import json
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client

from console.api import events, uploads
from console.queries import paging
from ledger import db
from ledger.models import Intent
from ledger.sending import sweep
from ledger.workers import semaphores
from tests.support.processes import ROOT
from tests.support.team import problem
from tests.support.waiting import eventually
from tests.support.wsgi import post

HEAVY = semaphores.SMALL_PAYLOAD_BYTES + 1000
STATIC = min((ROOT / "static").glob("*.*"))


class Endless:
    taken = 0

    def read(self, size):
        self.taken += size
        return b" " * size

    readline = read


class Stalled(Endless):
    def start_read(self, size):
        return Future()


def submit(token, key, size, *, stated=True):
    body = json.dumps({"channel": "crm", "payload": {"text": "x" * size}}).encode()
    length = len(body) if stated else None
    stream = io.BytesIO(body)
    return post("/api/v1/intents", stream, token=token, length=length, HTTP_IDEMPOTENCY_KEY=key)[0]


@pytest.mark.parametrize(
    ("path", "status"),
    [("/api/v1/intents", 401), ("/through/crm/x", 401), ("/events/crm", 404), ("/api/none", 404)],
)
def test_a_stranger_is_refused_before_any_of_the_body_is_read(team, path, status):
    team.channel()
    stream = Endless()
    assert (post(path, stream, token="ow_dead")[0], stream.taken) == (status, 0)


def test_a_stranger_may_send_a_page_only_a_small_form(team):
    stream = Endless()
    assert post("/accounts/login/", stream)[0] == 413
    assert stream.taken <= 4 * semaphores.SMALL_PAYLOAD_BYTES


def test_an_upload_whose_session_has_ended_leads_to_the_sign_in_page(team):
    response = Client().post("/", {"file": io.BytesIO(b"x" * HEAVY)})
    assert (response.status_code, response["Location"]) == (302, "/accounts/login/?next=/")


def test_events_are_cut_off_at_their_own_limit_and_take_no_room_from_callers(team, monkeypatch):
    monkeypatch.setattr(type(team.channel().adapter), "takes_events", True)
    monkeypatch.setattr(uploads.KNOWN, "acquire", None)
    stream = Endless()
    assert post("/events/crm", stream)[0] == 413
    assert (stream.taken, uploads.STRANGERS.held) == (4 * events.MAX_BYTES, 0)


@pytest.mark.parametrize("path", ["/api/v1/intents", "/accounts/login/"])
def test_a_sender_that_stalls_is_told_so_and_its_room_is_given_back(team, monkeypatch, path):
    monkeypatch.setattr(uploads, "MOMENT_SECONDS", 0.01)
    monkeypatch.setattr(uploads, "TIMEOUT_SECONDS", 0.05)
    stream, length = Stalled(), HEAVY if "api" in path else 100
    status, _ = post(path, stream, token=team.app.token, length=length)
    assert (status, uploads.KNOWN.held) == (408, 0)


@pytest.mark.parametrize("stated", [True, False])
def test_large_bodies_wait_for_room_and_small_ones_do_not(team, monkeypatch, stated):
    team.channel()
    room, token = uploads.KNOWN, team.app.token
    monkeypatch.setattr(room, "_most_waiting", 2)
    assert room.acquire(room.total, seconds=0)
    with ThreadPoolExecutor() as pool:
        try:
            large = [pool.submit(submit, token, key, HEAVY, stated=stated) for key in "ab"]
            eventually(lambda: room.waiting == 2)
            assert submit(token, "c", HEAVY, stated=stated) == 503
            assert submit(token, "d", 10, stated=stated) == 202
            assert Intent.objects.count() == 1
        finally:
            room.release(room.total)
    assert ([each.result() for each in large], room.held) == ([202, 202], 0)


def test_connections_that_carried_large_payloads_are_replaced(ledger):
    carrier = db.query("SELECT pg_backend_pid() AS pid")[0]["pid"]
    room = semaphores.MemorySemaphore(1)
    assert room.acquire(semaphores.FREE_MEMORY_AFTER_BYTES, seconds=0)
    room.release_used(semaphores.FREE_MEMORY_AFTER_BYTES)
    db.release()
    eventually(lambda: not db.query("SELECT FROM pg_stat_activity WHERE pid = %(p)s", p=carrier))


@pytest.mark.slow
def test_a_crowd_that_stalls_is_sent_away_and_the_server_goes_on_answering(installation):
    installation.apply()
    installation.serve("web")
    head = b"POST /accounts/login/ HTTP/1.1\r\nHost: localhost\r\n"
    ends = [b"Content-Length: 99\r\n\r\nx", b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"]
    with ExitStack() as stack:
        address = ("127.0.0.1", installation.port)
        crowd = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(300)]
        for number, client in enumerate(crowd):
            client.sendall(head + ends[bool(number % 6)])
        assert httpx.get(f"{installation.url}/healthz", timeout=60).status_code == 200
        streamed = httpx.get(f"{installation.url}/static/{STATIC.name}", timeout=60)
        assert streamed.content == STATIC.read_bytes()
        # Reading to the end shows that the server also hung up.
        answers = {stack.enter_context(client.makefile("rb")).read()[:12] for client in crowd}
    assert answers == {b"HTTP/1.1 408"}


@pytest.mark.slow
def test_a_body_in_chunks_that_breaks_off_is_not_taken_for_a_whole_one(installation, provider):
    installation.apply({"name": "crm", "settings": {"url": provider.url}})
    installation.serve("web")
    token, body = installation.token("--service", "quotes"), b'{"channel": "crm", "payload": {}}'
    statuses = []
    for key, ending in (("broken", b"zz\r\n"), ("whole", b"0\r\n\r\n")):
        head = (
            f"POST /api/v1/intents HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            f"Idempotency-Key: {key}\r\nPrefer: respond-async\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        with socket.create_connection(("127.0.0.1", installation.port), 60) as client:
            client.sendall(b"%s%x\r\n%s\r\n%s" % (head.encode(), len(body), body, ending))
            statuses.append(client.recv(12))
    assert statuses == [b"HTTP/1.1 400", b"HTTP/1.1 202"]
    with installation.sql() as sql:
        assert sql.execute("SELECT key FROM ledger_intent").fetchall() == [("whole",)]


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("temp_file_limit = 0", "limit on disk space"),
        ("default_transaction_read_only = on", "read-only"),
    ],
)
def test_a_database_that_refuses_writes_fails_both_checks_and_says_why(ledger, setting, why):
    sweep.sweep()
    call_command("ready")
    assert Client().get("/healthz").status_code == 200
    connection.cursor().execute(f"SET {setting}")
    try:
        response = Client().get("/healthz")
        assert (response.status_code, why in response.text) == (503, True)
        with pytest.raises(CommandError, match=why):
            call_command("ready")
    finally:
        connection.cursor().execute(f"RESET {setting.split()[0]}")


def test_a_full_disk_is_named_and_the_check_leaves_no_setting_behind(ledger):
    def full(execute, *_):
        return connection.cursor().cursor.execute("DO $$ BEGIN RAISE disk_full; END $$")

    before = db.query("SHOW work_mem")
    assert Client().get("/healthz").text == "ok\n"
    assert db.query("SHOW work_mem") == before
    with connection.execute_wrapper(lambda *a: connection.wrap_database_errors(full)(*a)):
        assert Client().get("/healthz").text == "database unavailable: its disk is full\n"


@pytest.mark.parametrize("charset", ["rot13", "hex", "zlib", "idna", "undefined", "unicode_escape"])
def test_a_codec_that_is_no_charset_is_refused(team, charset):
    kind = f"application/json; charset={charset}"
    for path in ("/api/v1/intents", "/through/crm/x", "/events/crm", "/accounts/login/"):
        asked = {"CONTENT_TYPE": kind, "QUERY_STRING": "a=%ff", "token": team.app.token}
        status, body = post(path, io.BytesIO(b"{}"), length=2, **asked)
        assert (status, b"charset" in body) == (400, True)


def test_an_encoded_parameter_in_an_unknown_charset_is_refused(ledger):
    kind = "text/plain; name*=nothing''%41"
    assert post("/api/v1/intents", io.BytesIO(b"{}"), length=2, CONTENT_TYPE=kind)[0] == 400


@pytest.mark.parametrize(
    "part",
    [
        "0001-01-01T00:00:00+23:59",
        "9999-12-31 23:59:59-23:59",
        "2026-13-01T00:00:00+00:00",
        "\x00",
        None,
        [],
        1e300,
    ],
)
def test_a_cursor_that_no_row_could_have_given_is_refused(team, part):
    for path, rest in (("/audit", ["ledger", 1]), ("/intents", []), ("/inbox", [1])):
        refused = team.admin.get(f"{path}?cursor={paging.encode([part, *rest])}")
        assert problem(refused) == (400, "invalid_request")
    for length in (2, 3):
        cursor = paging.encode([part] * length)
        assert team.support.browser.get(f"/?cursor={cursor}").status_code == 400
