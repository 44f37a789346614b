"""One action, one effect: every row here has one reference, and effects are counted across rows."""

from uuid import uuid4

import pytest

from ledger.models import Intent
from ledger.sending import answers, calls, claims, dispatch
from reconciliation import restoring
from reconciliation.models import Incident
from reconciliation.notifications import callbacks
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.gate import NOTED, refused
from tests.support.plans import finish, start
from tests.support.tabs import Tab, words
from tests.support.team import KEYED, problem
from tests.support.twins import SAME, declined, marked_failed
from tests.support.waiting import together


def told(receiver):
    callbacks.record()
    dispatch.drain(receiver.channel.id)
    return [effect.json["type"] for effect in receiver.effects]


def test_a_plans_retry_is_never_reported_as_a_failure(team, provider, receiver):
    channel = team.channel(criticality="critical")
    intent = team.unknown(channel, LOSE_REQUEST, **SAME)
    team.support.find(intent, "not_accepted")
    finish(team, start(team))
    assert sorted(told(receiver)) == ["intent.accepted", "intent.unknown"]
    again = team.app.submit(channel, **SAME)
    assert (problem(again), again.json()["intent"]) == ((409, "twin_retried"), str(intent.id))
    assert len(provider.effects) == 1


def test_a_failure_that_is_waiting_to_be_told_is_taken_back_by_a_retry(team, receiver):
    intent = declined(team, team.channel())
    callbacks.record()
    team.support.retry(intent)
    assert told(receiver) == []
    team.provider.will(400)
    dispatch.drain(intent.channel_id)
    assert told(receiver) == ["intent.failed"]


@pytest.mark.parametrize("how", ["retry", "replay", "resend_at_risk"])
def test_a_twin_of_a_row_that_a_person_sent_again_must_follow_it(team, provider, how):
    channel = team.channel(guarantee=KEYED)
    if how == "retry":
        intent = declined(team, channel)
        team.support.retry(intent)
    else:
        intent = team.unknown(channel, LOSE_REQUEST, **SAME)
        team.owner.find(intent, "nothing_found")
        team.owner.decide(intent, how)
        knowing = team.app.submit(channel, follows=str(intent.id), **SAME)
        assert problem(knowing) == (409, "twin_unresolved")
    dispatch.drain(channel.id)
    other = team.channel("other")
    for follows in (None, str(uuid4())):
        assert problem(team.app.submit(other, follows=follows, **SAME)) == (409, "twin_retried")
    item = {"channel": "other", "payload": {}, "key": "b", **SAME}
    assert team.app.post("/batches/b/items", items=[item]).json()["items"][0]["status"] == 409
    assert len(provider.effects) == 1
    second = team.send(other, follows=str(intent.id), **SAME)
    assert (team.app.row(second)["follows"], len(provider.effects)) == (str(intent.id), 2)


def test_the_bar_ends_when_the_retry_fails_too_or_the_window_passes(team, provider):
    channel = team.channel()
    intent = declined(team, channel)
    team.support.retry(intent)
    provider.will(400)
    dispatch.drain(channel.id)
    second = declined(team, channel)
    team.support.retry(second)
    dispatch.drain(channel.id)
    pass_time(days=29)
    assert problem(team.app.submit(channel, **SAME)) == (409, "twin_retried")
    pass_time(days=2)
    assert team.send(channel, **SAME).state == "accepted"


def test_follows_must_name_a_twin(team):
    channel = team.channel()
    other = team.send(channel, reference="INV-2")
    assert problem(team.app.submit(channel, follows=str(other.id), **SAME))[0] == 400
    assert problem(team.app.submit(channel, follows="nonsense", **SAME))[0] == 400


@pytest.mark.parametrize("second_channel", ["crm", "other"])
def test_a_twin_waits_for_the_first_and_goes_once_that_has_failed(team, provider, second_channel):
    channel, other = team.channel(), team.channel(second_channel)
    first, second = team.queue(channel, **SAME), team.queue(other, **SAME)
    provider.will(LOSE_REQUEST)
    for each in (channel, other):
        dispatch.drain(each.id)
    assert [team.app.state(first), team.app.state(second)] == ["unknown", "queued"]
    assert len(provider.requests) == 1
    assert "waits until its twin" in words(team.support.browser.get(second.get_absolute_url()))
    team.support.find(first, "not_accepted")
    assert "Another row for the same action is waiting" in words(
        team.support.browser.get(f"/intents/{first}/decide/mark_failed/")
    )
    team.support.decide(first, "mark_failed")
    dispatch.drain(other.id)
    assert problem(team.support.retry(first)) == (409, "twin_stands_in")
    assert provider.copies == {str(second.id): 1}


def test_racing_channels_claim_one_twin_of_each_action(team):
    channels = [team.channel(f"c{n}") for n in range(4)]
    for channel in channels:
        for n in range(10):
            team.queue(channel, reference=f"INV-{n}")
    together(4, lambda n: claims.claim(channels[n].id, worker="test"))
    for channel in channels:
        claims.claim(channel.id, worker="test")
    flying = Intent.objects.filter(state="in_flight").values_list("reference", flat=True)
    assert sorted(flying) == [f"INV-{n}" for n in range(10)]


def test_twins_that_all_go_hold_up_no_other_row(team, provider):
    channel = team.channel(concurrency=4)
    rows = [team.queue(channel, **SAME)]
    for _ in range(11):
        rows.append(team.queue(channel, **SAME, follows=str(rows[-1])))
    rows.append(team.queue(channel))
    dispatch.drain(channel.id)
    assert provider.copies == {str(row.id): 1 for row in rows}
    assert provider.effects[-1].headers["Onceward-Intent-Id"] != str(rows[-1].id)


def test_a_retry_must_name_the_twin_that_stands_in(team, provider):
    channel = team.channel()
    first = declined(team, channel)
    paid = team.send(channel, **SAME)
    retry = f"/intents/{first}/retry"
    for despite in (None, str(first.id)):
        answer = team.support.post(retry, reason="Now.", despite=despite)
        assert (problem(answer), answer.json()["intent"]) == ((409, "twin_stands_in"), str(paid.id))
    dispatch.drain(channel.id)
    assert len(provider.effects) == 1
    assert team.support.post(retry, reason="Two are owed.", despite=str(paid.id)).status_code == 200
    dispatch.drain(channel.id)
    assert len(provider.effects) == 2
    assert first.history.get(event="retried").detail["despite"] == str(paid.id)


def test_a_retry_page_that_showed_no_twin_does_not_pass_one(team, provider):
    channel = team.channel()
    first = declined(team, channel)
    tab = Tab(team.support, f"/intents/{first}/retry/")
    team.send(channel, **SAME)
    answer = tab.submit(reason="The card works now.")
    assert (answer.status_code, team.app.state(first)) == (409, "failed")
    assert tab.after(answer, "Send this one as well").submit().status_code == 302
    assert team.app.state(first) == "queued"


def test_a_retry_and_a_resubmission_that_race_make_one_effect(team, provider):
    channel = team.channel()
    assert team.app.token
    for n in range(10):
        provider.will(400)
        first = team.send(channel, reference=f"INV-{n}")
        moves = [
            lambda first=first: team.support.retry(first),
            lambda n=n: team.app.submit(channel, reference=f"INV-{n}"),
        ]
        assert [a.status_code for a in together(2, lambda i, m=moves: m[i]())].count(409) == 1
        dispatch.drain(channel.id)
    assert len(provider.effects) == 10


def test_a_failure_that_was_none_stops_the_callers_resubmission(team, provider, receiver):
    channel = team.channel()
    first = marked_failed(team, channel, LOSE_REPLY)
    waiting = team.queue(channel, **SAME)
    team.support.find(first, "accepted")
    assert "intent.failed" not in told(receiver)
    assert problem(team.app.submit(channel, **SAME)) == (409, "twin_retried")
    team.support.decide(first, "mark_accepted")
    dispatch.drain(channel.id)
    assert (team.app.state(waiting), len(provider.effects)) == ("closed", 1)


def test_a_failure_that_was_none_and_an_accepted_twin_are_a_duplicate(team, provider):
    channel = team.channel()
    first = marked_failed(team, channel, LOSE_REPLY)
    team.send(channel, **SAME)
    team.support.find(first, "accepted")
    team.support.decide(first, "mark_accepted")
    assert (Incident.objects.get().kind, len(provider.effects)) == ("duplicate", 2)


def test_after_a_restore_twins_are_both_in_doubt_and_neither_is_resent_past_the_other(team):
    channel = team.channel()
    first, second = team.queue(channel, **SAME), team.queue(channel, **SAME)
    assert restoring.commits_were_lost(actor=team.admin.actor, reason="Restored.") == 2
    for row in (first, second):
        team.owner.find(row, "nothing_found")
    assert problem(team.owner.decide(first, "resend_at_risk")) == (409, "twin_unresolved")
    team.owner.decide(second, "close")
    assert team.owner.decide(first, "resend_at_risk").status_code == 201


def test_the_database_refuses_what_goes_around_the_twin_rules(team, provider):
    channel = team.channel()
    first = declined(team, channel)
    second, third = team.queue(channel, **SAME), team.queue(channel, **SAME)
    [claim] = claims.claim(channel.id, worker="test").claims

    def only(row, to, more):
        where = f" WHERE id = '{row.id}'"
        return NOTED.format(to).replace("ledger_intent;", f"ledger_intent{where};") + more + where

    refused(only(first, "queued", ", settled_at = NULL, bars_twins = true"), "stands in")
    noted, _, update = only(third, "in_flight", ", attempt_count = 1").partition(";")
    attempt = (
        "INSERT INTO ledger_attempt (intent_id, channel_id, number, worker, claimed_at, "
        f"lease_until, destination_id) VALUES ('{third.id}', {channel.id}, 1, '', "
        "now(), 'infinity', ledger_add_destination('', '', '{}'))"
    )
    refused(f"{noted}; WITH moved AS ({update}) {attempt}", "waits for a twin")
    answers.write(channel.id, [answers.Answer.to(claim, calls.make(claim))])
    assert provider.copies == {str(second.id): 1}
