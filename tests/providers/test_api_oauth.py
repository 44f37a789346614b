import time

import pytest

from ledger.errors import Invalid
from ledger.providers.kit.auth import oauth
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import channel_checks, dispatch
from reconciliation.evidence import look_ups
from reconciliation.models import LookUpTurn
from tests.support.apis import FakeShop
from tests.support.endpoint import LOSE_REPLY
from tests.support.server import Reply

ORDER = {"method": "PUT", "path": "/orders/7", "body": {"n": 1}}


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", "shop-secret-1")
    oauth._tokens.cache_clear()
    with FakeShop() as fake:
        yield fake


def channel_for(team, shop, retry_delay="1h", **client):
    client = {"client_id": "onceward", "client_secret_env": "SHOP_SECRET", **client}
    settings = {
        "base_url": shop.url,
        "allowed": ["PUT /orders/*", "GET /orders/*"],
        "status_url": shop.url + "/keys/{key}",
        "oauth": {"token_url": f"{shop.url}/token", **client},
    }
    return team.channel(provider="api", settings=settings, retry_delay=retry_delay)


def test_calls_at_once_share_one_token(team, shop):
    channel = channel_for(team, shop, scope="orders refunds", credentials_in="body")
    for _ in range(8):
        team.queue(channel, ORDER)
    dispatch.drain(channel.id)
    assert (len(shop.effects), [grant["scope"] for grant in shop.grants]) == (8, ["orders refunds"])


def test_a_token_that_died_early_fails_no_row_and_is_never_stored(team, shop):
    channel = channel_for(team, shop, retry_delay="0s")
    first = team.send(channel, ORDER)
    shop.valid = None
    second = team.send(channel, ORDER)
    attempts = [*first.attempts.all(), *second.attempts.all()]
    assert [a.status for a in attempts] == [200, 401, 200]
    assert (second.state, len(shop.effects), len(shop.grants)) == ("accepted", 2, 2)
    assert len({a.account for a in attempts}) == 1
    assert all("[secret]" in a.reply for a in attempts)
    assert "access-token" not in str([first.result, second.result, [vars(a) for a in attempts]])


def test_a_token_is_renewed_before_it_expires(team, shop, monkeypatch):
    channel, clock = channel_for(team, shop), time.clock_gettime
    team.send(channel, ORDER)
    monkeypatch.setattr(time, "clock_gettime", lambda which: clock(which) + 3590)
    assert (team.send(channel, ORDER).attempt_count, len(shop.grants)) == (1, 2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "connection was dropped"),
        (Reply(500, {"error": "shop-secret-1"}), "answered 500."),
        (Reply(400, {"error": "invalid_scope"}), "answered 400 invalid_scope"),
        (Reply(302, headers={"Location": "/orders/1"}), "answered 302"),
        (Reply(200, b"<html>"), "no bearer token"),
        (Reply(200, {"access_token": "a\r\nX: y"}), "no bearer token"),
    ],
)
def test_with_no_token_nothing_is_sent_and_the_row_waits(team, shop, answer, cause):
    shop.token_script.append(answer)
    intent = team.send(channel_for(team, shop), ORDER)
    attempt = intent.attempts.get()
    assert (intent.state, attempt.outcome, attempt.stage) == ("queued", "refused", "signing_in")
    assert cause in attempt.error
    assert [request.path for request in shop.requests] == ["/token"]


def test_the_client_secret_is_required_and_is_part_of_the_account(team, shop, monkeypatch):
    with pytest.raises(Invalid) as refused:
        channel_for(team, shop, client_secret_env="NOT_SET")
    assert refused.value.facts["field"] == "settings.oauth.client_secret_env"
    channel = channel_for(team, shop)
    before = channel.adapter.account()
    assert [check.result for check in channel_checks.run(channel)] == ["ok", "ok"]
    monkeypatch.setenv("SHOP_SECRET", "shop-secret-2")
    assert channel.adapter.account() != before
    assert "401 invalid_client" in channel_checks.run(channel)[-1].words
    assert shop.effects == []


def test_a_look_up_signs_in_and_replaces_a_dead_token(team, shop):
    shop.script.append(LOSE_REPLY)
    intent = team.send(channel_for(team, shop), ORDER)
    shop.valid = None
    for state in ("unknown", "accepted"):
        LookUpTurn.objects.all().delete()
        look_ups.check_now(intent, actor=team.support.actor)
        assert team.app.state(intent) == state
    assert len(shop.effects) == 1
    assert "access-token" not in str(team.app.row(intent))


def test_a_get_outlives_its_token_and_shows_none(team, shop):
    api = channel_for(team, shop).adapter
    for _ in range(2):
        shop.valid = None
        response = api.fetch("/orders/7", "", {}, Deadline.after(30))
        assert (response.status, response.json()["by"]) == (200, "[secret]")
    assert set(response.headers) == {"content-type", "location"}
    assert response.headers["location"] == "/orders?token=[secret]"


def test_a_clients_secret_never_goes_to_another_host_without_tls(team, shop):
    # It reaches the fake, but is not one of loopback's known names.
    elsewhere = shop.url.replace("127.0.0.1", "127.1") + "/token"
    with pytest.raises(Invalid, match="must be https"):
        channel_for(team, shop, token_url=elsewhere)
    saved = channel_for(team, shop)
    saved.settings["oauth"]["token_url"] = elsewhere
    saved.save()
    intent = team.send(saved, ORDER)
    assert (intent.state, shop.requests) == ("queued", [])
    assert "token_url is not https" in intent.attempts.get().error
    assert team.support.browser.get(f"/channels/{saved}/").status_code == 200
