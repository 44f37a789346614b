"""A busy channel shares connections, and never at the price of a second request."""

import socket
import time

import pytest

from ledger.providers.kit.transport import reuse, web
from ledger.providers.kit.transport.deadline import Deadline
from tests.support.server import Server

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


class Keeper(Server):
    """Answers every request of a connection. `requests` has only the first of each."""

    def __init__(self, reply=OK):
        super().__init__()
        self.reply, self.effects, self.hangs_up_on = reply, 0, None

    def answer(self, request):
        def serve(connection):
            while True:
                self.effects += 1
                if self.effects == self.hangs_up_on:
                    return
                connection.sendall(self.reply)
                if not connection.recv(65_536):
                    return

        return serve


class Closer(Server):
    """Hangs up after each reply, without having said that it would."""

    def answer(self, request):
        def serve(connection):
            connection.sendall(OK)
            connection.shutdown(socket.SHUT_WR)
            self.release.set()

        return serve


@pytest.fixture
def busy(monkeypatch):
    monkeypatch.setattr(reuse, "BUSY_CALLS_A_SECOND", 1)
    monkeypatch.setattr(reuse, "IDLE_SECONDS", 30)
    reuse.spares.cache_clear()
    yield
    reuse.spares.cache_clear()


def call(server, times=1, **headers):
    request, judge = web.Request("POST", server.url, headers, b"{}"), web.Response.accepted
    return [web.send(request, Deadline.after(30), judge).outcome for _ in range(times)]


def prove(server):
    call(server)
    time.sleep(reuse.TRIAL_SECONDS * 2)


def test_a_quiet_server_gets_a_new_connection_each_time():
    with Keeper() as server:
        prove(server)
        call(server, 3)
    assert [request.headers["Connection"] for request in server.requests] == ["close"] * 4


def test_a_busy_server_that_keeps_connections_open_has_them_reused(busy):
    with Keeper() as server:
        prove(server)
        assert call(server, 20) == ["accepted"] * 20
    assert (len(server.requests), server.effects) == (1, 21)


def test_a_server_that_hangs_up_unannounced_causes_no_unknown(busy):
    with Closer() as server:
        prove(server)
        server.release.wait()
        assert call(server, 20) == ["accepted"] * 20
    assert len(server.requests) == 21


def test_a_reused_connection_that_dies_is_unknown_once_and_is_not_tried_again(busy):
    with Keeper() as server:
        prove(server)
        server.hangs_up_on = 3
        assert call(server, 5) == ["accepted", "unknown", "accepted", "accepted", "accepted"]
    assert (len(server.requests), server.effects) == (4, 6)


def test_a_server_that_garbles_a_second_request_costs_one_retry(busy):
    with Keeper() as server:
        prove(server)
        server.reply = b"HTTP/1.1 400 Bad request syntax\r\nContent-Length: 0\r\n\r\n"
        request = web.Request("POST", server.url, {}, b"{}")
        verdicts = [web.send(request, Deadline.after(30), web.Response.refused) for _ in range(2)]
    assert [verdict.temporary for verdict in verdicts] == [True, False]
    assert server.requests[-1].headers["Connection"] == "close"


@pytest.mark.parametrize("reply", [OK + OK, OK + b"junk", OK.replace(b"1.1", b"1.0")])
def test_a_connection_is_dropped_unless_its_reply_ended_cleanly(busy, reply):
    with Keeper(reply) as server:
        prove(server)
        assert call(server) == ["accepted"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("value", ["a\r\nX-Injected: 1", "a\nb", "a\x00", "\u20ac"])
def test_a_header_that_is_not_one_line_sends_nothing(value):
    with Keeper() as server:
        assert call(server, Reference=value) == ["refused"]
    assert server.effects == 0


@pytest.mark.parametrize(
    ("spec", "offered"),
    [
        ({}, "keep-alive"),
        ({"reuse_connections": False}, "close"),
        ({"criticality": "critical"}, "close"),
        ({"criticality": "critical", "reuse_connections": True}, "keep-alive"),
    ],
)
def test_a_channel_chooses_and_a_critical_one_starts_without(busy, team, provider, spec, offered):
    assert team.send(team.channel(**spec)).state == "accepted"
    assert [request.headers["connection"] for request in provider.requests] == [offered]
