import base64
import json
import posixpath
import re
import unicodedata
from datetime import UTC, datetime
from urllib.parse import unquote
from uuid import uuid4

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ledger.errors import Invalid
from ledger.models import Channel, Intent
from ledger.providers.api import Api
from ledger.providers.kit.provider import Call
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import dispatch
from tests.support.apis import basic
from tests.support.endpoint import FakeEndpoint
from tests.support.server import Reply
from tests.support.team import problem

ALLOWED = ["PUT /orders/*", "POST /orders/*/notes/", "DELETE /carts/*", "GET /orders/*"]
ORDER = {"method": "PUT", "path": "/orders/7"}
FORM = "application/x-www-form-urlencoded"


def shop(team, guarantee=None, **more):
    base = {
        "base_url": f"{team.provider.url}/v2/",
        "allowed": ALLOWED,
        "pass_headers": ["If-Match"],
    }
    return team.channel(provider="api", settings=base | more, guarantee=guarantee)


def send_text(team, channel, payload):
    body = f'{{"channel": "{channel}", "reference": "r", "payload": {payload}}}'
    assert team.app.request("POST", "/intents", body, Prefer="respond-async").status_code == 202
    dispatch.drain(channel.id)
    [effect] = team.provider.effects
    return effect


def test_a_payload_becomes_one_request_with_its_digits(team):
    body = '{"total":19.90,"big":12345678901234567890123,"e":1E+2,"name":"Zoë"}'
    effect = send_text(
        team,
        shop(team),
        '{"method": "PUT", "path": "/orders/a%40b", "query": {"q": "a b&c#", "n": [1.50, true]},'
        f'"headers": {{"if-match": "v3"}}, "body": {body}}}',
    )
    assert (effect.method, effect.body.decode()) == ("PUT", body)
    assert effect.target == "/v2/orders/a%40b?q=a%20b%26c%23&n=1.50&n=true"
    intent = Intent.objects.get()
    names = ("If-Match", "Content-Type", "Idempotency-Key", "Onceward-Intent-Id")
    assert [effect.headers[n] for n in names] == ["v3", "application/json", *[str(intent.id)] * 2]
    assert (intent.state, intent.result["id"]) == ("accepted", "effect-1")


def test_a_form_keeps_its_digits_lists_and_nesting(team):
    body = '{"a": 19.90, "u": ["x y", "+1"], "m": {"k": false}, "l": [{"p": 1}], "none": null}'
    payload = f'{{"method": "PUT", "path": "/orders/7", "body": {body}}}'
    effect = send_text(team, shop(team, encoding="form"), payload)
    assert effect.body == b"a=19.90&u=x+y&u=%2B1&m%5Bk%5D=false&l%5B0%5D%5Bp%5D=1"
    assert effect.headers["Content-Type"] == FORM


def test_raw_bytes_an_encoded_query_and_no_body_go_as_they_are(team, provider):
    channel, content = shop(team, headers={"content-type": "text/plain"}), bytes(range(256))
    raw = {"raw": base64.b64encode(content).decode(), "content_type": "image/png"}
    team.send(channel, {**ORDER, **raw, "query": "b[]=%2f&a=+"})
    team.send(channel, {"method": "DELETE", "path": "/carts/1"})
    upload, removal = provider.effects
    assert (upload.target, upload.body) == ("/v2/orders/7?b[]=%2f&a=+", content)
    assert upload.headers.get_all("Content-Type") == ["image/png"]
    assert (removal.method, removal.body) == ("DELETE", b"")


BAD_PAYLOADS = [
    ({"method": "POST"}, "payload.path", "not among those allowed"),
    ({"method": "put"}, "payload.method", "PUT"),
    ({"path": "/orders/7/"}, "payload.path", "not among those allowed"),
    ({"path": "/orders/7/refund"}, "payload.path", "not among those allowed"),
    ({"path": "orders/7"}, "payload.path", "start with /"),
    ({"path": "/orders/%2E%2e"}, "payload.path", "only dots"),
    ({"path": "//orders/7"}, "payload.path", "empty"),
    ({"path": "/orders/7%2frefund"}, "payload.path", "not among those allowed"),
    ({"path": "/orders/7?a=1"}, "payload.path", "even encoded"),
    ({"path": "/orders/%c0%af"}, "payload.path", "UTF-8"),
    ({"path": "/orders/é"}, "payload.path", "percent-encoded"),
    ({"path": 7}, "payload.path", "string"),
    ({"query": "a=1 HTTP/1.1"}, "payload.query", "percent-encoded"),
    ({"query": "a#b"}, "payload.query", "percent-encoded"),
    ({"query": ["a"]}, "payload.query", "object"),
    ({"query": "a=1&%5Fmethod=DELETE"}, "payload.query", "_method"),
    ({"body": {"_method": "DELETE"}}, "payload.body", "_method"),
    ({"raw": "X21ldGhvZD1ERUxFVEU=", "content_type": FORM}, "payload.raw", "_method"),
    ({"body": [1]}, "payload.body", "forms"),
    ({"headers": {"Authorization": "x"}}, "payload.headers", "pass_headers"),
    ({"headers": {"If-Match": "a", "if-match": "b"}}, "payload.headers", "twice"),
    ({"headers": {"If-Match": "a\r\nHost: b"}}, "payload.headers.If-Match", "one line"),
    ({"raw": "é!", "content_type": "a/b"}, "payload.raw", "base64"),
    ({"raw": "YQ=="}, "payload", "needs content_type"),
    ({"raw": "YQ==", "content_type": "a/b", "body": {}}, "payload", "not both"),
    ({"content_type": "a/b"}, "payload", "only beside raw"),
    ({"method": "GET", "body": {}}, "payload", "GET"),
    ({"url": "/orders/8"}, "payload.url", "not a known field"),
]


def test_a_bad_payload_is_refused_by_name_and_not_recorded(team):
    channel = shop(team, encoding="form")
    for change, field, cause in BAD_PAYLOADS:
        response = team.app.submit(channel, ORDER | change)
        assert problem(response) == (422, "invalid_payload"), change
        assert response.json()["field"] == field, change
        assert cause in response.json()["detail"], change
    assert problem(team.app.submit(channel, [1])) == (422, "invalid_payload")
    assert not Intent.objects.exists()


PIECES = ["/", "/", "orders", "admin", "7", "notes", "a%20b", ".", "..", "%2e", "%2E%2e", "%252e"]
PIECES += ["%2f", "%252F", "\\", "%5c", "?", "%3f", "#", "%23", ";", "%3b", "%", "%00", "%0a", "*"]
PIECES += ["\t", "\n", "\r\n", " ", "%20", "@", ":", "%c0%ae", "%ef%bc%8e", "%ef%bc%8f", "%u002e"]


def readings(target):
    """Where servers that decode, fold and tidy in their various ways would take it to lead."""
    for _ in range(3):
        for spelled in (target, unicodedata.normalize("NFKC", target).replace("\\", "/")):
            segments = re.split("[?#\0]", spelled)[0].split("/")
            yield posixpath.normpath("/".join(s.partition(";")[0].strip() for s in segments))
        target = unquote(target)


def test_no_spelling_of_a_path_reaches_outside_what_is_allowed():
    with FakeEndpoint() as server:
        api = Api(base_url=f"{server.url}/v2", allowed=["PUT /orders/*"])

        @settings(max_examples=1000)
        @example("/orders/", ["7"])
        @given(
            st.sampled_from(["/orders/", "/orders/", "/orders", "/", ""]),
            st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=4),
        )
        def holds(start, pieces):
            path, before = start + "".join(pieces), len(server.effects)
            body = json.dumps({"method": "PUT", "path": path}).encode()
            api.send(Call(uuid4(), "k", None, "", datetime.now(UTC), body, Deadline.after(30)))
            targets = [effect.target for effect in server.effects[before:]]
            assert targets == ([f"/v2{path}"] if api.allows("PUT", path) else [])
            for target in targets:
                assert all(re.fullmatch("/v2/orders/[^/]+", to) for to in readings(target))

        holds()
        assert len(server.effects) > 10


def test_allowed_is_checked_again_at_sending(team, provider):
    intent = team.queue(shop(team), ORDER)
    dispatch.drain(shop(team, allowed=["DELETE /carts/*"]).id)
    row = team.app.row(intent)
    assert (row["state"], provider.requests) == ("failed", [])
    assert "no longer allow its path" in row["result"]["error"]


def test_a_payload_cannot_replace_the_key(team, provider):
    channel = shop(team, {"key_header": "X-Key"}, pass_headers=["x-key", "X_Key"])
    intent = team.send(channel, {**ORDER, "headers": {"x-key": "mine", "X_Key": "mine"}})
    headers = provider.effects[0].headers
    assert (headers.get_all("X-Key"), headers["X_Key"]) == ([str(intent.id)], None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"allowed": []}, "at least 1"),
        ({"allowed": ["/orders"]}, "a space and a path"),
        ({"allowed": ["PUT /orders/../x"]}, "only dots"),
        ({"allowed": ["PUT /orders/***"]}, "inside a segment"),
        ({"base_url": "http://127.0.0.1/?a="}, "no query"),
        ({"base_url": None}, "needs base_url"),
        ({"pass_headers": ["authorization"]}, "never set"),
        ({"pass_headers": ["X_HTTP_Method_Override"]}, "never set"),
        ({"pass_headers": ["x-api-key"], "secret_headers": {"X-Api-Key": "K"}}, "channel sets"),
        ({"username": "a"}, "together"),
        ({"username": "a", "password_env": "P", "headers": {"authorization": "b"}}, "only one"),
        ({"accepted_when": {"ok": True}}, "JSON Pointer"),
        ({"refused_when": {"/error": {}}}, "must be text"),
        (
            {"oauth": {"token_url": "http://127.0.0.1", "client_id": "a"}},
            "oauth.client_secret_env: is required",
        ),
    ],
)
def test_bad_settings_name_their_cause(team, change, cause):
    with pytest.raises(Invalid, match=cause):
        shop(team, **change)


def test_basic_credentials_and_a_secret_address_are_sent_and_not_stored(team, monkeypatch):
    monkeypatch.setenv("PASSWORD", "pässword-1")
    monkeypatch.setenv("BASE", f"{team.provider.url}/bot-very-secret")
    channel = shop(team, username="me", password_env="PASSWORD", base_url=None, base_url_env="BASE")
    team.provider.will(Reply(401, f"{basic('me:pässword-1')} at /bot-very-secret".encode()))
    intent = team.send(channel, ORDER)
    [request] = team.provider.requests
    assert request.headers["Authorization"] == basic("me:pässword-1")
    assert request.target == "/bot-very-secret/orders/7"
    assert (intent.state, intent.result["reply"]) == ("failed", "Basic [secret] at [secret]")
    assert "very-secret" not in intent.attempts.get().address


def test_a_get_is_passed_on_only_if_allowed(team, provider):
    api = shop(team).adapter
    sent = {"if-match": "v1", "Authorization": "Bearer callers-own", "Cookie": "a=1"}
    assert api.fetch("/orders/7", "a=1", sent, Deadline.after(30)).status == 404
    for path, query in [("/carts/1", ""), ("/orders/..", ""), ("/orders/7", "a b")]:
        with pytest.raises(ValidationError):
            api.fetch(path, query, {}, Deadline.after(30))
    [request] = provider.requests
    assert (request.method, request.target) == ("GET", "/v2/orders/7?a=1")
    assert [request.headers[name] for name in sent] == ["v1", None, None]
    assert not Intent.objects.exists()


def test_the_schema_describes_this_channels_payloads(team):
    fields = shop(team).adapter.payload_schema()["properties"]
    assert set(fields) == {"method", "path", "query", "headers", "body", "raw", "content_type"}
    assert fields["method"]["enum"] == ["PUT", "POST", "DELETE", "GET"]
    assert list(fields["headers"]["properties"]) == ["If-Match"]
    assert team.channel("plain").adapter.payload_schema() == {}


def test_the_form_makes_a_channel_and_saves_it_again_unchanged(team, provider, monkeypatch):
    monkeypatch.setenv("SECRET", "shop-secret-1")
    browser = team.admin.browser
    typed = {
        "name": "shop",
        "service": "quotes",
        "criticality": "standard",
        "base_url": provider.url,
        "allowed": "PUT /orders/*\r\nPOST /a,b",
        "encoding": "form",
        "pass_headers": "If-Match, X-Trace",
        "accepted_when": '/ok is true\r\n/code is [0, "0", 1.5]\r\n/errors is absent',
        "refused_when": '{"/ok": "false"}',
        "id_at": "/data/id",
        "accepted_statuses": "in transit\r\n200",
        "oauth": f"token_url: {provider.url}\nclient_id: 123\nclient_secret_env: SECRET",
    }
    new = "/manage/channels/new/?provider=api"
    for name, wrong in [
        ("oauth", "client_id: 1"),
        ("accepted_when", "{"),
        ("refused_when", "/a is b"),
        ("allowed", "/a"),
    ]:
        assert list(browser.post(new, typed | {name: wrong}).context["form"].errors) == [name]
    assert browser.post(new, typed).status_code == 302
    before = Channel.objects.values().get()
    assert before["settings"] == {
        **{name: typed[name] for name in ("base_url", "encoding", "id_at")},
        "allowed": ["PUT /orders/*", "POST /a,b"],
        "pass_headers": ["If-Match", "X-Trace"],
        "accepted_when": {"/ok": True, "/code": [0, "0", 1.5], "/errors": {"present": False}},
        "refused_when": {"/ok": "false"},
        "accepted_statuses": ["in transit", "200"],
        "oauth": {"token_url": provider.url, "client_id": "123", "client_secret_env": "SECRET"},
    }
    path = f"/manage/channels/{before['id']}/"
    form = browser.get(path).context["form"]
    shown = {field.name: field.value() for field in form if field.value() is not None}
    assert browser.post(path, shown).status_code == 302
    assert Channel.objects.values().get() == before
