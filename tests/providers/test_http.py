import base64
import ssl
import time

import pytest
import trustme
from standardwebhooks import Webhook, WebhookVerificationError

from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import dispatch
from tests.support.endpoint import LOSE_REPLY, FakeEndpoint
from tests.support.server import Reply, reset


@pytest.mark.parametrize(
    ("statuses", "state"),
    [
        ((200, 201, 202, 204, 299), "accepted"),
        ((429,), "queued"),
        ((400, 401, 403, 404, 405, 410, 413, 415, 422), "failed"),
        ((301, 303, 307, 402, 408, 409, 418, 500, 502, 503, 504), "unknown"),
    ],
)
def test_what_each_status_proves(team, provider, statuses, state):
    channel = team.channel(retry_delay="1h")
    for status in statuses:
        provider.will(Reply(status, headers={"Location": f"{provider.url}/elsewhere"}))
        assert team.send(channel).state == state, status
    assert [request.path for request in provider.requests] == ["/leads"] * len(statuses)


def test_a_channel_can_name_more_statuses_a_method_and_headers(team, provider, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "Bearer s3cret-value")
    settings = {
        "url": f"{provider.url}/leads?v=2",
        "method": "PUT",
        "headers": {"X-Team": "quotes"},
        "secret_headers": {"Authorization": "CRM_KEY"},
        "refusal_statuses": [402],
        "retry_statuses": [503],
    }
    channel = team.channel(settings=settings)
    provider.will(Reply(402, b"Bearer s3cret-value: s3cret-value is bad"), 503, LOSE_REPLY)
    rows = [team.send(channel) for _ in range(3)]
    assert [row.state for row in rows] == ["failed", "queued", "unknown"]
    assert rows[0].result["reply"] == "[secret]: [secret] is bad"
    assert len(provider.requests) == 3
    request = provider.requests[0]
    assert (request.method, request.target) == ("PUT", "/leads?v=2")
    assert request.headers["X-Team"] == "quotes"
    assert request.headers["Authorization"] == "Bearer s3cret-value"


def drip(start):
    def write(connection):
        connection.sendall(start)
        while True:
            connection.sendall(b"x")
            time.sleep(0.05)

    return write


def flood(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        connection.sendall(b"x" * 65_536)


ODD_ANSWERS = {
    "a reset": (reset, "unknown"),
    "not HTTP": (b"\x00\xff\xfe nonsense\r\n\r\n", "unknown"),
    "half a status": (b"HTTP/1.1 2", "unknown"),
    "a status line cut off": (b"HTTP/1.1 422", "unknown"),
    "headers cut off": (b"HTTP/1.1 422 No\r\nServer: a\r\n", "unknown"),
    "too many headers": (b"HTTP/1.1 422 No\r\n" + b"A: b\r\n" * 200 + b"\r\n", "unknown"),
    "headers that never end": (drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), "unknown"),
    "a body that never ends": (drip(b"HTTP/1.1 200 OK\r\n\r\n"), "accepted"),
    "hints first": (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 422 No\r\n\r\n", "failed"),
    "only a go-ahead": (b"HTTP/1.1 100 Continue\r\n\r\n", "unknown"),
    "bare line feeds": (b"HTTP/1.0 200 OK\nServer: old\n\n{}", "accepted"),
    "chunks": (
        b"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "accepted",
    ),
    "two lengths": (b"HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\n{}", "accepted"),
    "an old go-ahead": (b"HTTP/1.0 100 Go\r\n\r\nHTTP/1.0 200 OK\r\n\r\n", "accepted"),
    "an endless flood": (flood, "accepted"),
    "a body cut short": (b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nab", "accepted"),
    "binary": (Reply(200, bytes(range(256)), {"Content-Encoding": "gzip"}), "accepted"),
    "an unstorable id": (Reply(200, b'{"id": "\\u0000\\ud800"}'), "accepted"),
    "deep JSON": (Reply(200, b"[" * 100_000), "accepted"),
    "binary refusal": (Reply(422, b"\x00\xed\xa0\x80", {"Retry-After": "\xb2"}), "failed"),
}


@pytest.mark.parametrize("name", ODD_ANSWERS)
def test_whatever_bytes_come_back_the_outcome_is_stored(team, provider, name):
    answer, state = ODD_ANSWERS[name]
    provider.will(answer.write if isinstance(answer, Reply) else answer)
    intent = team.send(team.channel(timeout="2s" if "never end" in name else "10s"))
    assert (team.app.state(intent), len(provider.requests)) == (state, 1)
    assert team.support.browser.get(f"/intents/{intent}/message/").status_code == 200


@pytest.mark.parametrize(
    ("rest", "truncated"),
    [
        (b"\r\nab", False),
        (b"Content-Length: 2\r\n\r\nab", False),
        (b"Content-Length: 9\r\n\r\nab", True),
        (b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n", False),
        (b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", True),
    ],
)
def test_a_body_that_is_cut_short_is_marked(provider, rest, truncated):
    provider.will(b"HTTP/1.1 200 OK\r\n" + rest)
    response = web.exchange(web.Request("POST", provider.url, body=b"{}"), Deadline.after(30))
    assert (response.body, response.truncated) == (b"ab", truncated)


def test_tls_is_verified_and_a_failed_handshake_sends_nothing(team, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeEndpoint(context) as provider:
        untrusted = team.send(team.channel("a", settings={"url": provider.url}))
        assert (untrusted.state, provider.requests) == ("queued", [])
        assert "certificate" in untrusted.attempts.get().error
        trusted = team.channel("b", settings={"url": provider.url, "ca_file": f"{tmp_path}/ca.pem"})
        assert team.send(trusted).state == "accepted"


def test_a_webhook_verifies_with_the_official_library_under_one_id(team, provider, monkeypatch):
    secret = "whsec_" + base64.b64encode(b"s" * 32).decode()
    monkeypatch.setenv("HOOK_SECRET", secret)
    settings = {"url": provider.url, "secret_env": "HOOK_SECRET"}
    channel = team.channel(provider="webhook", settings=settings, retry_delay="0s")
    provider.will(429)
    team.queue(channel, {"name": "Zoë"}, reference="r 1\r\nX-Injected: ü")
    dispatch.drain(channel.id)
    for request in provider.requests:
        assert Webhook(secret).verify(request.body, dict(request.headers)) == {"name": "Zoë"}
        assert request.headers["Onceward-Reference"] == "r 1%0D%0AX-Injected: %C3%BC"
    assert len(provider.requests) == 2
    assert len({request.headers["webhook-id"] for request in provider.requests}) == 1
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(request.body + b" ", dict(request.headers))


def test_a_secret_address_stays_out_of_logs_and_pages(team, provider, monkeypatch, caplog):
    monkeypatch.setenv("HOOK_URL", f"{provider.url}/hooks/very-secret")
    provider.will(b"HTTP/1.1 200 OK\r\nnot a header\r\n\r\n")
    intent = team.send(team.channel(settings={"url_env": "HOOK_URL"}))
    assert provider.effects[0].path == "/hooks/very-secret"
    assert (
        "very-secret" not in caplog.text + team.support.browser.get(intent.get_absolute_url()).text
    )
