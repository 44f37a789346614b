import pytest

from ledger.actors import Actor
from ledger.models import Payload
from ledger.sending import dispatch, throttle
from ledger.workers import heartbeats
from reconciliation.alerts import pagerduty_sync, raising
from reconciliation.models import Alert
from tests.support.alerts import route
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST, FakeEndpoint
from tests.support.server import Reply

KEY = "R0123456789abcdef0123456789abcde"


@pytest.fixture
def pagerduty(team, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_KEY", KEY)
    with FakeEndpoint() as fake:
        fake.otherwise = Reply(202, {"status": "success"})
        settings = {"routing_key_env": "PAGERDUTY_KEY", "base_url": fake.url}
        fake.channel = team.channel("on-call", provider="pagerduty", settings=settings)
        route(team, {"channel": "on-call"})
        yield fake


def check(pagerduty, *, sends=True):
    for name in (heartbeats.WORKER, heartbeats.SWEEP):
        heartbeats.beat(name)
    raising.check()
    if sends:
        dispatch.drain(pagerduty.channel.id)
    return [request.json["event_action"] for request in pagerduty.requests]


def pause(team):
    team.support.post(f"/channels/{team.channel()}/pause", reason="Their outage.")


def resume(team):
    throttle.resume(team.channel(), actor=Actor.of(team.support.holder), reason="It is over.")


def test_an_alert_is_triggered_resolved_and_triggered_again_under_one_key(team, pagerduty):
    pause(team)
    assert check(pagerduty) == check(pagerduty) == ["trigger"]
    resume(team)
    assert check(pagerduty) == check(pagerduty) == ["trigger", "resolve"]
    pause(team)
    assert check(pagerduty) == check(pagerduty) == ["trigger", "resolve", "trigger"]
    sent = {(r.path, r.json["routing_key"], r.json["dedup_key"]) for r in pagerduty.requests}
    assert [each[:2] for each in sent] == [("/v2/enqueue", KEY)]
    details = pagerduty.requests[0].json["payload"]
    assert (details["source"], details["severity"]) == ("crm", "critical")
    assert not Payload.objects.filter(body__contains=KEY).exists()


def test_a_resolve_waits_for_its_trigger(team, pagerduty):
    pause(team)
    check(pagerduty, sends=False)
    resume(team)
    assert check(pagerduty) == ["trigger"]
    assert check(pagerduty) == ["trigger", "resolve"]


def test_a_page_stays_open_for_a_symptom_that_shared_its_message(team, pagerduty):
    team.unknown(team.channel(review_within="1m"))
    pause(team)
    pass_time(minutes=2)
    check(pagerduty)
    resume(team)
    assert check(pagerduty) == ["trigger"]
    assert Alert.objects.get(resolved_at=None).folded_into.resolved_at


def test_a_lost_event_is_repeated_but_not_for_ever(team, pagerduty, monkeypatch):
    monkeypatch.setattr(pagerduty_sync, "MOST_REPEATS", 2)
    pagerduty.will(LOSE_REQUEST, 400, 400)
    pause(team)
    assert check(pagerduty) == check(pagerduty) == ["trigger"]
    for _ in range(3):
        pass_time(minutes=2)
        sent = check(pagerduty)
    assert sent == ["trigger"] * 3
