"""What lets a real client pass `/through/` unchanged: its key, its links and its paths."""

import base64
import json

import pytest
from django.test import Client

from ledger.models import Channel, Intent
from ledger.sending import dispatch
from reconciliation.models import Case
from tests.support.endpoint import LOSE_REPLY
from tests.support.server import Reply
from tests.support.tabs import Tab

DOOR = "http://testserver/through/shop"


@pytest.fixture
def ask(team, worker):
    allowed = ["POST /orders", "GET /orders", "PUT /orders/*", "POST /files/**/copies"]
    settings = {
        "base_url": f"{team.provider.url}/v2",
        "allowed": allowed,
        "pass_headers": ["X-Key"],
    }
    team.channel("shop", provider="api", settings=settings)

    def request(path="/orders", body=None, method="POST", **headers):
        headers = {n.replace("_", "-"): v for n, v in headers.items()} or {
            "Authorization": "Bearer KEY"
        }
        path, data, headers = json.loads(
            json.dumps([path, json.dumps(body or {"n": 1}), headers]).replace("KEY", team.app.token)
        )
        data = "" if method == "GET" else data
        return Client().generic(
            method, f"/through/shop{path}", data, "application/json", headers=headers
        )

    return request


@pytest.mark.parametrize(
    "given",
    [
        *({"Authorization": value} for value in ("token KEY", "KEY", 'Token token="KEY"')),
        *({name: "KEY"} for name in ("x_api_key", "Private_Token", "X_Key", "X_Own")),
        {"path": "/orders?api_key=KEY", "Accept": "*/*"},
        {"body": {"n": 1, "token": "KEY"}, "Accept": "*/*"},
        {"body": {"n": 1, "token": "KEY"}},
    ],
)
def test_the_token_is_taken_wherever_it_is_and_never_passed_on(team, ask, given):
    assert ask(**given).status_code < 300
    [sent] = team.provider.requests
    assert (sent.target, sent.json) == ("/v2/orders", {"n": 1})
    assert team.app.token not in f"{sent.headers}{Intent.objects.get().payload.body}"


def test_a_cookie_is_no_token_and_a_signed_request_is_told_why_not(ask):
    assert ask(Cookie="KEY").status_code == 401
    refused = ask(Authorization="AWS4-HMAC-SHA256 Credential=KEY/20261231, Signature=0")
    assert (refused.status_code, "`once`" in refused.json()["detail"]) == (401, True)


def test_addresses_lead_back_through_the_door(team, ask):
    base = f"{team.provider.url}/v2"
    body = {"url": f"{base}/orders/7", "web_url": f"{base}/orders/7", "text": f"See {base}/orders"}
    headers = {
        "Location": "/v2/orders/7",
        "Link": '<https://public.example/v2/orders?page=2>; rel="next"',
    }
    team.provider.will(Reply(201, json.dumps(body).replace("/", "\\/").encode(), headers))
    for _ in range(2):
        answer = ask(Authorization="Bearer KEY", Onceward_Key="one")
        assert answer.json() == body | {"url": f"{DOOR}/orders/7"}
        assert (answer["Location"], answer["Link"]) == (
            f"{DOOR}/orders/7",
            f'<{DOOR}/orders?page=2>; rel="next"',
        )


def test_only_a_route_that_says_so_takes_a_slash_in_an_id(team, ask):
    assert ask("/v2/files/a%2Fb/copies").status_code < 300
    for path, method in (("/orders/7%2Frefund", "PUT"), ("/files/a%2F..%2Fb/copies", "POST")):
        assert ask(path, method=method).status_code == 422
    assert [sent.target for sent in team.provider.requests] == ["/v2/files/a%2Fb/copies"]


def test_sdks_are_told_not_to_retry_only_where_waiting_cannot_help(team, ask):
    team.provider.will(LOSE_REPLY, 429)
    unknown, pending = ask(), ask(body={"n": 2})
    assert (unknown.status_code, unknown["X-Should-Retry"]) == (504, "false")
    assert (pending.status_code, "X-Should-Retry" in pending) == (504, False)


def test_the_webhook_preset_is_offered_and_waits_out_a_503(team, monkeypatch):
    secret = "whsec_" + base64.b64encode(b"c" * 32).decode()
    assert "?preset=customer-webhook" in team.admin.browser.get("/manage/channels/new/").text
    tab = Tab(team.admin, "/manage/channels/new/?preset=customer-webhook", "Budget")
    saved = tab.submit(name="events", url=team.provider.url, secret_value=secret, retry_delay="0s")
    assert saved.status_code == 302
    channel = Channel.objects.get(name="events")
    team.provider.will(*[503] * 20)
    rows = [team.queue(channel, {"n": n}) for n in range(20)]
    dispatch.drain(channel.id)
    assert {team.app.state(row) for row in rows} == {"accepted"}
    assert (len(team.provider.effects), Case.objects.count(), channel.auto_replay) == (20, 0, True)


@pytest.mark.parametrize("preset", ["slack", "twilio", "github", "gitlab"])
def test_the_browser_saves_a_preset_as_the_file_does(team, preset):
    Tab(team.admin, f"/manage/channels/new/?preset={preset}", "Budget").submit(name="typed")
    filed = team.channel("filed", preset=preset, provider="api", settings={})
    typed = Channel.objects.get(name="typed")
    assert (typed.adapter, typed.look_alikes) == (filed.adapter, filed.look_alikes)
