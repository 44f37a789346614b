"""A channel may share connections, and never at the price of a second request."""

import socket
import ssl

import pytest
import trustme

from ledger.providers.kit.transport import reuse, web
from ledger.providers.kit.transport.deadline import Deadline
from tests.support.server import Server

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"


class Keeper(Server):
    """Answers every request of a connection. `requests` has only the first of each."""

    def __init__(self, reply=OK, tls=None):
        super().__init__(tls)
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
def reusing(monkeypatch):
    monkeypatch.setattr(reuse, "IDLE_SECONDS", 300)
    reuse.pool.cache_clear()
    with reuse.allowed(True):
        yield
    reuse.pool.cache_clear()


def call(server, times=1, ca_file=None, **headers):
    request = web.Request("POST", server.url, headers, b"{}", ca_file)
    judge = web.Response.accepted
    return [web.send(request, Deadline.after(30), judge).outcome for _ in range(times)]


def test_each_call_gets_a_new_connection_unless_reuse_is_asked_for():
    with Keeper() as server:
        call(server, 4)
    assert [request.headers["Connection"] for request in server.requests] == ["close"] * 4


@pytest.mark.parametrize("reply", [OK, CHUNKED, b"HTTP/1.1 204 None\r\n\r\n"])
def test_a_server_that_keeps_connections_open_has_them_reused(reusing, reply):
    with Keeper(reply) as server:
        assert call(server, 20) == ["accepted"] * 20
    assert (len(server.requests), server.effects) == (1, 20)


def test_so_does_one_behind_tls(reusing, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file := f"{tmp_path}/ca.pem")
    with Keeper(tls=context) as server:
        assert call(server, 5, ca_file) == ["accepted"] * 5
    assert (len(server.requests), server.effects) == (1, 5)


def test_a_connection_that_was_idle_too_long_is_not_reused(reusing, monkeypatch):
    monkeypatch.setattr(reuse, "IDLE_SECONDS", -1)
    with Keeper() as server:
        assert call(server, 3) == ["accepted"] * 3
    assert len(server.requests) == 3


def test_a_server_that_has_hung_up_unannounced_causes_no_unknown(reusing):
    with Closer() as server:
        call(server)
        server.release.wait()
        assert call(server, 20) == ["accepted"] * 20
    assert len(server.requests) == 21


def test_a_reused_connection_that_dies_is_unknown_once_and_is_not_tried_again(reusing):
    with Keeper() as server:
        server.hangs_up_on = 3
        assert call(server, 6) == ["accepted"] * 2 + ["unknown"] + ["accepted"] * 3
    assert (len(server.requests), server.effects) == (4, 6)


UNCLEAN = [OK + OK, OK + b"junk", OK.replace(b"1.1", b"1.0"), OK.replace(b"200", b"400")]


@pytest.mark.parametrize("reply", UNCLEAN)
def test_a_connection_is_dropped_unless_its_reply_was_a_clean_success(reusing, reply):
    with Keeper(reply) as server:
        assert call(server, 2) == ["accepted"] * 2
    assert len(server.requests) == 2


@pytest.mark.parametrize("value", ["a\r\nX-Injected: 1", "a\nb", "a\r\n b", "a\x00", "\u20ac"])
def test_a_header_that_is_not_one_line_sends_nothing(value):
    with Keeper() as server:
        assert call(server, Reference=value) == ["refused"]
    assert server.effects == 0


@pytest.mark.parametrize(
    ("spec", "offered"),
    [
        ({}, "close"),
        ({"reuse_connections": False}, "close"),
        ({"reuse_connections": True}, "keep-alive"),
        ({"criticality": "critical", "reuse_connections": True}, "keep-alive"),
    ],
)
def test_a_channel_chooses_and_starts_without(team, provider, spec, offered):
    assert team.send(team.channel(**spec)).state == "accepted"
    assert [request.headers["connection"] for request in provider.requests] == [offered]
