"""Look-ups and `auto_replay` on an `http` channel."""

from datetime import timedelta

import pytest

from ledger import db
from ledger.sending import dispatch
from reconciliation.evidence import look_ups
from reconciliation.models import LookUp
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST
from tests.support.server import Reply
from tests.support.team import KEYED, problem


@pytest.fixture
def with_status_url(provider):
    return {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}


def later(intent, **duration):
    pass_time(**duration)
    look_ups.run_due(intent.channel_id)
    dispatch.drain(intent.channel_id)


def test_a_status_url_settles_a_row_and_a_bare_200_does_not(
    team, provider, with_status_url, monkeypatch
):
    intent = team.unknown(team.channel(settings=with_status_url))
    with monkeypatch.context() as careless:
        careless.setattr(provider, "status_of", lambda request: Reply(200, {"found": False}))
        later(intent, seconds=5)
    assert team.app.state(intent) == "unknown"
    later(intent, seconds=10)
    assert team.app.row(intent)["result"]["id"] == "effect-1"


def test_look_ups_back_off_and_a_repeat_keeps_a_request_for_approval(
    team, provider, with_status_url
):
    intent = team.unknown(team.channel(settings=with_status_url, retry_delay="1m"), LOSE_REQUEST)
    later(intent, seconds=30)
    assert team.app.row(intent)["evidence"] == []
    later(intent, seconds=30)
    decision = team.support.decide(intent, "resend_at_risk")
    for minutes in (2, 4, 8):
        wait = LookUp.objects.get().due_at - db.now()
        assert timedelta(minutes=minutes / 2) < wait <= timedelta(minutes=minutes)
        later(intent, minutes=minutes)
    assert len(team.app.row(intent)["evidence"]) == 4
    assert "The same result 4 times" in team.support.browser.get(intent.get_absolute_url()).text
    assert team.owner.approve(decision).json()["status"] == "applied"


def test_auto_replay_is_recorded_like_a_persons_decision(team, provider):
    provider.honours_keys = True
    intent = team.unknown(team.channel(guarantee=KEYED, auto_replay=True))
    assert problem(team.support.post(f"/intents/{intent}/look-up")) == (409, "no_look_up")
    later(intent, seconds=5)
    row = team.app.row(intent)
    [evidence], [decision] = row["evidence"], row["decisions"]
    assert evidence["recorded_by"] == decision["decided_by"] == "policy:auto_replay"
    assert (decision["action"], decision["evidence"]) == ("replay", evidence["id"])
    assert (row["state"], len(provider.effects)) == ("accepted", 1)


@pytest.mark.parametrize("reason", ["no guarantee", "held", "found accepted", "awaiting approval"])
def test_auto_replay_gives_way(team, provider, reason):
    spec = {} if reason == "no guarantee" else {"guarantee": KEYED}
    intent = team.unknown(team.channel(auto_replay=True, **spec))
    if reason == "found accepted":
        team.support.find(intent, "accepted")
    elif reason != "no guarantee":
        team.support.decide(intent, "hold")
    if reason == "awaiting approval":
        later(intent, hours=0.5)
        team.support.decide(intent, "resend_at_risk")
        pass_time(hours=1)
    later(intent, minutes=10)
    assert (team.app.state(intent), len(provider.requests)) == ("unknown", 1)
