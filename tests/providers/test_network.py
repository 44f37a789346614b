import base64
import socket
import ssl
import threading

import pytest
import trustme
from pydantic import ValidationError

from console.config.specs import ChannelSpec
from console.pages.manage.channel_form import ChannelForm
from ledger.providers.kit.auth.oauth import OAuth
from ledger.providers.kit.transport import network
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import channel_checks
from reconciliation.evidence import look_ups
from tests.support.database import pass_time
from tests.support.endpoint import FakeEndpoint
from tests.support.hosting import on_all_but
from tests.support.proxy import Proxy
from tests.support.server import Reply, free_port


@pytest.fixture
def proxy(monkeypatch):
    with Proxy() as proxy:
        monkeypatch.setenv("ONCEWARD_PROXY", proxy.url.replace("//", "//us%40er:p%3Ass@"))
        yield proxy


def test_tls_runs_inside_the_tunnel_and_the_proxy_resolves_the_name(team, proxy, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("crm.invalid").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    with FakeEndpoint(tls) as crm:
        url = crm.url.replace("127.0.0.1", "crm.invalid")
        assert (
            team.send(team.channel(settings={"url": url, "ca_file": ca_file})).state == "accepted"
        )
        other = team.channel("other", settings={"url": crm.url, "ca_file": ca_file})
        assert "not trusted" in team.send(other).attempts.get().error
    assert proxy.asked[0] == url.removeprefix("https://")
    assert proxy.credentials[0] == f"Basic {base64.b64encode(b'us@er:p:ss').decode()}"
    assert [r.headers["Proxy-Authorization"] for r in crm.requests] == [None]


@pytest.mark.parametrize(
    ("instead", "words"),
    [
        (b"HTTP/1.1 407 Who\r\nContent-Length: 2\r\n\r\nno", "refused the tunnel with 407"),
        (b"HTTP/1.0 502 Bad Gateway\r\n\r\n", "refused the tunnel with 502"),
        (b"", "opened no tunnel"),
        (b"SSH-2.0\r\n\r\n", "opened no tunnel"),
        (b"HTTP/1.1 200 OK\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", "more than its answer"),
        (lambda connection: connection.recv(1), "timed out"),
    ],
)
def test_a_tunnel_that_fails_is_a_refusal(team, provider, proxy, instead, words):
    proxy.instead = instead
    intent = team.send(team.channel(retry_delay="1h", timeout="1s" if callable(instead) else "10s"))
    attempt = intent.attempts.get()
    assert (intent.state, attempt.outcome, provider.requests) == ("queued", "refused", [])
    assert words in attempt.error


@pytest.mark.parametrize("url", ["socks5://me:hunter2@127.0.0.1", "http://me:hunter2@127.0.0.1:{}"])
def test_an_unusable_proxy_is_never_gone_around(team, provider, monkeypatch, url):
    monkeypatch.setenv("ONCEWARD_PROXY", url.format(free_port()))
    channel = team.channel(retry_delay="1h")
    attempt, [check] = team.send(channel).attempts.get(), channel_checks.run(channel)
    assert (attempt.outcome, provider.requests) == ("refused", [])
    for words in (attempt.error, repr(check)):
        assert "proxy" in words.lower()
        assert "hunter2" not in words


def test_a_reply_lost_in_the_tunnel_is_doubt_and_is_looked_up_there(team, provider, proxy):
    channel = team.channel(settings={"url": provider.url, "status_url": provider.url + "/{key}"})
    intent = team.unknown(channel)
    pass_time(minutes=20)
    look_ups.run_due(channel.id)
    assert (team.app.state(intent), len(proxy.asked)) == ("accepted", 2)


def test_a_channel_or_an_exception_overrides_the_variable(team, proxy, monkeypatch):
    assert team.send(team.channel("direct", proxy="")).state == "accepted"
    monkeypatch.setenv("ONCEWARD_NO_PROXY", "example.com, 127.0.0.1")
    assert team.send(team.channel()).state == "accepted"
    with Proxy() as own:
        assert team.send(team.channel("own", proxy=own.url)).state == "accepted"
    assert (proxy.asked, own.credentials) == ([], [None])


@on_all_but()
def test_hosted_providers_send_and_look_up_through_their_channels_proxy(hosted):
    with Proxy() as own:
        hosted.configure("proxied", proxy=own.url)
        hosted.unknown()
        hosted.look_up()
    assert len(own.asked) == len(hosted.fake.requests) > 0


def test_a_token_is_fetched_through_the_proxy(provider, monkeypatch):
    monkeypatch.setenv("SECRET", "the-secret")
    provider.will(Reply(200, {"access_token": "granted"}))
    client = OAuth(token_url=provider.url, client_id="me", client_secret_env="SECRET")
    with Proxy() as own:
        assert client.tokens(None, own.url).get(Deadline.after(30)) == "granted"
    assert len(own.asked) == 1


@pytest.mark.parametrize(
    "url", ["proxy:3128", "http://me:pw@proxy", "http://proxy:x", "http://a b"]
)
def test_a_channel_refuses_a_proxy_that_it_could_not_use_or_show(url):
    with pytest.raises(ValidationError, match=r"proxy\n.*must"):
        ChannelSpec(name="a", service="b", provider="http", settings={}, proxy=url)


@pytest.mark.parametrize("setting", [None, "", "http://proxy.invalid:3128"])
def test_the_form_keeps_a_channels_proxy(team, setting):
    channel = team.channel(proxy=setting)
    shown = {f.name: f.value() for f in ChannelForm(None, "http", channel) if f.value()}
    form = ChannelForm(shown, "http", channel)
    assert form.is_valid(), form.errors
    assert form.spec().proxy == setting


@pytest.fixture
def resolver(monkeypatch):
    """Answers for `crm.invalid` with what the test's function returns."""
    real = socket.getaddrinfo

    def use(answer):
        def ask(host, *more, **options):
            return answer() if host == "crm.invalid" else real(host, *more, **options)

        monkeypatch.setattr(socket, "getaddrinfo", ask)

    return use


def test_a_silent_resolver_is_a_refusal_and_holds_one_thread(team, resolver):
    asked, release = [], threading.Event()
    resolver(lambda: (asked.append(1), release.wait()))
    channel = team.channel(settings={"url": "http://crm.invalid"}, timeout="1s", retry_delay="1h")
    try:
        errors = {team.send(channel).attempts.get().error for _ in range(2)}
    finally:
        release.set()
    assert (errors, asked) == ({"Nothing was sent: it timed out."}, [1])


def test_a_names_next_address_is_tried(provider, resolver):
    ports = [free_port(), int(provider.url.rpartition(":")[2])]
    resolver(lambda: [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", p)) for p in ports])
    with network.dial("crm.invalid", 81, Deadline.after(30)) as connection:
        assert connection.getpeername()[1] == ports[1]
