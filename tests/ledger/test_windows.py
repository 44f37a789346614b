import pytest

from ledger.sending import dispatch
from tests.support.database import pass_time
from tests.support.team import problem
from tests.support.waiting import together


@pytest.mark.parametrize(("criticality", "hours"), [("low", 24), ("standard", 30 * 24)])
def test_a_key_is_held_for_its_window_and_then_makes_a_new_intent(
    team, provider, criticality, hours
):
    channel = team.channel(criticality=criticality)
    first = team.send(channel, key="k")
    pass_time(hours=hours, minutes=-1)
    assert team.app.submit(channel, key="k").json()["id"] == str(first.id)
    pass_time(minutes=1)
    second = team.send(channel, {"other": "content"}, key="k")
    assert second.id != first.id
    assert len({effect.headers["Idempotency-Key"] for effect in provider.effects}) == 2


def test_a_critical_key_is_held_for_ever(team):
    first = team.send(team.channel(criticality="critical"), key="k")
    pass_time(days=3650)
    assert team.app.submit("crm", key="k").json()["id"] == str(first.id)


def test_submissions_together_on_the_boundary_make_one_new_intent(team, provider):
    channel = team.channel(criticality="low")
    first = team.send(channel, key="k")
    pass_time(hours=24)
    ids = set(together(10, lambda _: team.app.submit(channel, key="k").json()["id"]))
    dispatch.drain(channel.id)
    assert len(ids) == 1
    assert provider.copies == {str(first.id): 1, ids.pop(): 1}


def test_the_window_starts_at_settlement_and_never_for_a_row_closed_in_doubt(team):
    channel = team.channel(criticality="low")
    settled, closed = team.unknown(channel, key="a"), team.unknown(channel, key="b")
    pass_time(days=5)
    for intent, action in ((settled, "mark_accepted"), (closed, "close")):
        team.support.find(intent, "accepted")
        team.support.decide(intent, action)
    pass_time(hours=23)
    assert team.app.submit(channel, key="a").json()["id"] == str(settled.id)
    pass_time(days=3650)
    receipt = team.app.submit(channel, key="b").json()
    assert (receipt["id"], receipt["next_action"]) == (str(closed.id), "do_not_resend")


def test_a_failed_row_keeps_its_payload_but_cannot_be_retried_after_its_window(team, provider):
    provider.will(400)
    intent = team.send(team.channel(criticality="low"))
    pass_time(hours=25)
    assert problem(team.support.retry(intent)) == (409, "not_retryable")
    assert intent.payload.body == '{"n":1}'
