"""The SMTP door's room for large mail, on real sockets."""

import base64
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from console.doors import smtp_data, smtp_intake, smtp_session
from ledger.models import Intent
from ledger.workers import semaphores
from tests.support.smtp_door import PLAIN, send
from tests.support.waiting import eventually, together

LIMIT = 1024 * 1024
FILLER = (b"x" * 78 + b"\r\n") * 5000


def large(key):
    return b"Onceward-Key: %d\r\n" % key + PLAIN + FILLER


@pytest.fixture
def connect(door):
    return door.connect


@pytest.fixture(autouse=True)
def room(monkeypatch):
    """For one mail of the largest size."""
    monkeypatch.setattr(smtp_session, "MAX_MAIL_BYTES", LIMIT)
    monkeypatch.setattr(smtp_data, "TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(smtp_data, "ROOM", room := semaphores.MemorySemaphore(LIMIT))
    yield room
    eventually(lambda: room.held == 0)


def begin(session, data):
    session.mail("quotes@example.com"), session.rcpt("customer@example.com")
    assert session.docmd("DATA")[0] == 354
    session.send(data)
    return session


def test_with_no_room_a_large_mail_is_put_off_and_a_small_one_is_not(connect, room, monkeypatch):
    monkeypatch.setattr(smtp_data, "ROOM_SECONDS", 0.05)
    holder, session = begin(connect(), large(1)), connect()
    eventually(lambda: room.held == LIMIT)
    assert send(session, large(2), ["put-off@example.com"]).startswith("452 4.3.1")
    assert (send(session)[:3], Intent.objects.get().recipient) == ("250", "customer@example.com")
    assert holder.docmd(".")[0] == 250
    assert (send(session, large(2))[:3], Intent.objects.count()) == ("250", 3)


def test_large_mails_take_turns_and_their_memory_is_given_back(connect, room, monkeypatch):
    held, tidied, record = [], [], smtp_intake.record
    monkeypatch.setattr(
        smtp_intake, "record", lambda *mail: held.append(room.held) or record(*mail)
    )
    monkeypatch.setattr(semaphores, "FREE_MEMORY_AFTER_BYTES", LIMIT)
    monkeypatch.setattr(semaphores, "_free_memory", lambda: tidied.append(True))
    sessions = [connect() for _ in range(6)]
    assert together(6, lambda n: send(sessions[n], large(n))[:3]) == ["250"] * 6
    assert (Intent.objects.count(), len(tidied)) == (6, 2)
    assert len(FILLER) < min(held) <= max(held) <= LIMIT


def test_small_mail_passes_large_ones_that_keep_their_room_until_recorded(
    connect, room, monkeypatch
):
    release, record = threading.Event(), smtp_intake.record

    def slow_if_large(*mail):
        assert len(mail[-1]) < len(FILLER) or release.wait(60)
        return record(*mail)

    monkeypatch.setattr(smtp_intake, "record", slow_if_large)
    room.total = 20 * LIMIT
    sessions = [begin(connect(), large(key) + b".\r\n") for key in range(10)]
    eventually(lambda: room.held == 10 * len(large(0)))
    sessions.pop().close()
    assert (send(connect())[:3], room.held) == ("250", 10 * len(large(0)))
    release.set()
    assert [session.getreply()[0] for session in sessions] == [250] * 9
    eventually(lambda: room.held == 0)
    assert (send(connect(), large(9))[:3], Intent.objects.count()) == ("250", 11)


def test_a_sender_that_stalls_or_leaves_loses_its_room(connect, room, monkeypatch):
    leaving = begin(connect(), large(1))
    eventually(lambda: room.held)
    leaving.close()
    eventually(lambda: not room.held)
    monkeypatch.setattr(smtp_data, "TIMEOUT_SECONDS", 0.05)
    assert begin(connect(), large(2)).getreply()[0] == 421
    assert (room.held, Intent.objects.count()) == (0, 0)


def test_a_sender_that_trickles_loses_its_room(connect, room, monkeypatch):
    monkeypatch.setattr(smtp_data, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(smtp_data, "SLOWEST_BYTES_A_SECOND", 10**9)
    session, done = begin(connect(), large(1)), threading.Event()

    def trickle():
        with suppress(OSError):
            while not done.wait(0.02):
                session.sock.sendall(b"Still here.\r\n")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(trickle)
        try:
            assert session.getreply()[0] == 421
        finally:
            done.set()
    assert (room.held, Intent.objects.count()) == (0, 0)


def test_a_mail_past_the_limit_holds_no_room_while_the_rest_of_it_arrives(connect, room):
    session = begin(connect(), large(1))
    eventually(lambda: room.held)
    session.send(FILLER * 2)
    eventually(lambda: not room.held)
    assert (session.docmd(".")[0], send(session)[:3]) == (552, "250")


@pytest.mark.parametrize(
    ("wire", "kept"),
    [
        (b"..\r\n...a\r\n.b.\r\n", b".\r\n..a\r\nb.\r\n"),
        # Only CRLF, a dot and CRLF ends a mail, or its text could be taken for commands.
        (b"a\n.\r\nRSET\r\n.\nRSET\n.\nb\r\n", b"a\n.\r\nRSET\r\n\nRSET\n.\nb\r\n"),
        (b"x" * (smtp_data.PIECE_BYTES * 5) + b".\r\n",) * 2,
    ],
    ids=["dots", "false ends", "a long line"],
)
def test_a_mail_ends_only_at_its_end_however_it_is_cut(connect, wire, kept):
    session = begin(connect(), PLAIN + wire[:-40])
    session.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in wire[-40:] + b".\r\nNOOP\r\n":
        session.send(bytes([byte]))
    assert [session.getreply()[0] for _ in range(2)] == [250, 250]
    assert base64.b64decode(json.loads(Intent.objects.get().payload.body)["raw"]) == PLAIN + kept
