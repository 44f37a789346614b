"""Rows that wait for approval: who answers, and what cannot get them sent."""

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from ledger import transitions
from ledger.models import Intent, Suppression
from ledger.sending import dispatch, sweep
from reconciliation import restoring
from tests.support import database
from tests.support.endpoint import LOSE_REPLY
from tests.support.mail import email, raw
from tests.support.tabs import Tab
from tests.support.team import problem
from tests.support.waiting import together

UNNAMED = {"key": None, "name": {"by": "nothing"}}


@pytest.fixture
def pair(team):
    """An accepted row, and a twin with its content."""

    def make(reference="Q-1", channel=None, **more):
        channel = channel or team.channel()
        first = team.send(channel, reference=reference)
        return first, team.send(channel, reference=reference, **more)

    return make


def test_the_caller_is_told_at_once_and_a_person_has_it(team, pair):
    first, second = pair()
    answer = team.app.submit("crm", key=second.key, reference="Q-1", wait=True)
    assert (answer.status_code, answer.json()["next_action"]) == (202, "wait")
    waits = {"why": "look_alike", "intent": str(first)}
    assert answer.json()["awaits_approval"] == team.app.row(second)["awaits_approval"] == waits
    assert "awaits_approval" not in team.app.row(first)
    [case] = team.support.get("/cases?kind=approval").json()["items"]
    assert (case["intent"], case["owner"]) == (str(second), "support1")
    assert len(team.provider.effects) == 1


def test_nothing_but_a_decision_sends_it(team, pair):
    _, second = pair()
    assert problem(team.owner.retry(second)) == (409, "not_retryable")
    assert team.owner.decide(second, "hold").status_code == 201
    for verb in ("pause", "resume"):
        team.owner.post(f"/channels/crm/{verb}", reason="Now.")
    restoring.commits_were_lost(actor=team.owner.actor, reason="Restored.")
    team.owner.post("/channels/crm/resume", reason="Now.")
    rows = Intent.objects.filter(id=second.id)
    for change in (
        lambda: rows.update(due_at=timezone.now()),
        lambda: rows.update(awaits="", due_at=timezone.now()),
        lambda: rows.update(is_second=True),
        lambda: rows.update(state="in_flight", attempt_count=1),
        lambda: transitions.release(list(rows), actor=team.owner.actor, reason="Go."),
        lambda: second.cases.update(closed_at=timezone.now()),
    ):
        with pytest.raises(IntegrityError), transaction.atomic():
            change()
    dispatch.drain(second.channel_id)
    assert len(team.provider.effects) == 1
    assert problem(team.support.decide(second, "release")) == (409, "owner_required")
    assert team.owner.decide(second, "release").status_code == 201
    dispatch.drain(second.channel_id)
    assert (len(team.provider.effects), team.app.row(second)["case"]) == (2, None)


def test_on_a_critical_channel_an_owner_answers(team, pair):
    _, second = pair(channel=team.channel(criticality="critical"))
    assert team.app.row(second)["case"]["owner"].startswith("owner")
    for action in ("release", "decline", "same_action"):
        assert problem(team.support.decide(second, action)) == (403, "forbidden")
    assert team.owner.decide(second, "same_action").status_code == 201
    assert problem(team.owner.decide(second, "release")) == (409, "not_awaiting_approval")


def test_it_expires_with_its_row(team, pair):
    _, second = pair(expires_at=(timezone.now() + timezone.timedelta(hours=1)).isoformat())
    database.pass_time(hours=2)
    sweep.sweep()
    row = team.app.row(second)
    assert (row["closed_reason"], row["case"], len(team.provider.effects)) == ("expired", None, 1)


def test_many_are_answered_at_once(team, pair):
    pairs = [pair(f"Q-{n}") for n in range(4)]
    ids = [str(row) for row in (pairs[0][0], pairs[0][1], pairs[1][1])]
    made = team.support.post("/decisions", action="release", reason="Meant.", intents=ids).json()
    assert [item.get("code") for item in made["items"]] == ["not_awaiting_approval", None, None]
    opened = team.support.browser.post("/cases/answer/?view=approval", {"scope": "all"})
    tab = Tab(team.support, "/cases/answer/?view=approval", response=opened)
    assert tab.submit(action="same_action", reason="The job ran twice.").status_code == 302
    dispatch.drain(pairs[0][0].channel_id)
    assert [team.app.row(second)["same_as"] for _, second in pairs[2:]] == [
        str(first) for first, _ in pairs[2:]
    ]
    assert len(team.provider.effects) == 6


def test_its_page_from_two_tabs(team, pair):
    first, second = pair()
    tabs = [Tab(p, second.get_absolute_url(), "Decline it") for p in (team.support, team.support2)]
    assert first.get_absolute_url() in team.support.browser.get(second.get_absolute_url()).text
    assert tabs[0].submit(action="same_action", reason="One order.").status_code == 302
    assert (late := tabs[1].submit(action="release", reason="Two orders.")).status_code == 409
    assert "Two orders." in late.text
    dispatch.drain(first.channel_id)
    assert len(team.provider.effects) == 1


def test_an_owner_changes_what_the_channel_does(team, pair):
    channel = team.channel()
    assert team.support.browser.get("/channels/crm/look-alikes/").status_code == 403
    Tab(team.owner, "/channels/crm/look-alikes/").submit(look_alikes="send", reason="Meant.")
    assert pair(channel=channel)[1].state == "accepted"


@pytest.mark.parametrize("action", ["mark_accepted", "close"])
@pytest.mark.parametrize("payload", [{"n": 1}, {"n": 2}])
def test_a_twin_that_waited_is_asked_about(team, action, payload):
    channel = team.channel()
    first = team.queue(channel, reference="Q-1")
    twins = [team.queue(channel, payload, reference="Q-1") for _ in range(3)]
    team.provider.will(LOSE_REPLY)
    dispatch.drain(channel.id)
    assert team.app.state(first) == "unknown"
    team.support.find(first, "accepted")
    team.support.decide(first, action)
    dispatch.drain(channel.id)
    assert [team.app.row(t)["awaits_approval"]["intent"] for t in twins] == [str(first)] * 3
    assert set(team.provider.copies) & set(map(str, twins)) == set()


def test_twins_recorded_together_have_one_effect(team):
    channel, _ = team.channel(), team.app.token
    together(8, lambda _: team.app.submit("crm", reference="Q-1"))
    dispatch.drain(channel.id)
    assert (len(team.provider.effects), Intent.objects.filter(awaits="look_alike").count()) == (
        1,
        7,
    )


def test_follows_says_that_it_is_a_second_one(team):
    channel = team.channel()
    for labels in ({"reference": "Q-1"}, UNNAMED):
        first = team.send(channel, **labels)
        assert team.send(channel, follows=str(first), **labels).state == "accepted"
        team.app.submit("crm", follows=str(first), **labels)
    dispatch.drain(channel.id)
    assert len(team.provider.effects) == 4


def test_a_look_alike_stands_in_for_a_failed_row(team):
    channel = team.channel()
    team.provider.will(400, 400)
    failed, _, second = (team.send(channel, **UNNAMED) for _ in range(3))
    refused = team.support.retry(failed)
    assert (problem(refused), refused.json()["intent"]) == ((409, "twin_stands_in"), str(second))
    with pytest.raises(IntegrityError), transaction.atomic():
        transitions.requeue([failed], actor=team.owner.actor, reason="Go.")


@pytest.mark.parametrize(("answers", "state"), [((), "closed"), ((400,), "accepted")])
def test_a_put_in_its_backoff_is_cancelled_once_its_caller_has_made_it_anew(team, answers, state):
    settings = {"url": team.provider.url, "method": "PUT"}
    channel = team.channel(settings=settings, retry_delay="1h")
    team.provider.will(429)
    first = team.send(channel, {"locked": True}, **UNNAMED)
    team.send(channel, {"lit": True}, **UNNAMED)
    team.provider.will(*answers)
    team.send(channel, {"locked": True}, **UNNAMED)
    team.send(channel, {"locked": False}, **UNNAMED)
    with database.without_triggers():
        Intent.objects.filter(id=first.id).update(due_at=timezone.now())
    dispatch.drain(channel.id)
    assert (team.app.row(first)["state"], len(team.provider.effects)) == (state, 3)


def test_a_look_alike_that_was_taken_for_a_repeat_can_be_sent(team, mail_server):
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail = raw(b"From: a@example.com\r\nMessage-ID: <1@example.com>\r\nSubject: Hi\r\n\r\nHello")
    first = team.send(channel, mail, **UNNAMED)
    team.app.submit("mail", mail, key=first.key)
    team.app.submit("mail", mail, **UNNAMED)
    by_name, alike = team.app.get(f"/intents/{first}/suppressions").json()["items"]
    assert (by_name["look_alike"], alike["look_alike"]) == (False, True)

    def send(who, repeat):
        return who.post(f"/suppressions/{repeat['id']}/send", reason="They asked twice.")

    assert problem(send(team.support, by_name)) == (409, "not_sendable")
    assert send(team.app, alike).status_code == 403
    assert len({send(who, alike).json()["id"] for who in (team.support, team.support2)}) == 1
    dispatch.drain(channel.id)
    assert len({message["Message-ID"] for message in mail_server.messages}) == 2
    assert len(mail_server.messages) == 2


def test_a_look_alike_is_no_way_round_reconciling(team):
    team.unknown(**UNNAMED)
    team.app.submit("crm", **UNNAMED)
    refused = team.owner.post(f"/suppressions/{Suppression.objects.get().id}/send", reason="Go.")
    assert problem(refused) == (409, "reconciliation_required")


def test_texts_that_are_equal_only_as_numbers_are_asked_about(team):
    channel = team.channel(key_from=["/invoice"])
    first, second = (team.send(channel, {"invoice": n}) for n in ("2024.1", "2024.10"))
    assert (second.resembles, second.awaits_approval) == (first.id, True)
    team.support.decide(second, "release")
    dispatch.drain(channel.id)
    for row, invoice in ((first, "2024.1"), (second, "2024.10")):
        assert team.app.submit("crm", {"invoice": invoice}).json()["id"] == str(row)
    assert problem(team.app.submit("crm", {"invoice": 2024.1})) == (422, "key_reused")
    assert len(team.provider.effects) == 2


def test_a_row_with_no_reference_has_a_readable_title(team):
    row = team.send(team.channel(), purpose="refund", **UNNAMED)
    assert row.title.startswith("refund of ")
    assert row.title in team.support.browser.get("/?view=all").text


def test_no_twin_hides_the_one_that_was_accepted(team):
    channel, other = team.channel(), team.channel("other")
    team.owner.post("/channels/other/pause", reason="Wait.")
    first, dropped, _ = (team.queue(c, reference="Q-1") for c in (channel, other, other))
    team.app.post(f"/intents/{dropped}/cancel", reason="No.")
    dispatch.drain(channel.id)
    assert team.send(channel, reference="Q-1").resembles == first.id
    assert len(team.provider.effects) == 1


@pytest.mark.parametrize("unsent", ["waits", "same_action", "decline", "cancelled"])
def test_correcting_an_unsent_copy_sends_nobody_the_mail_twice(team, mail_server, unsent):
    channel = team.channel("mail", provider="smtp", settings=mail_server.settings)
    mail = email(to=["typo@example.com", "other@example.com"])
    if unsent == "cancelled":
        copy = team.queue(channel, mail, reference="Q-1")
        team.app.post(f"/intents/{copy}/cancel", reason="Too soon.")
    team.send(channel, mail, reference="Q-1")
    if unsent != "cancelled":
        copy = team.send(channel, mail, reference="Q-1")
    if unsent in ("same_action", "decline"):
        team.support.decide(copy, unsent)
    correction = {"to": ["right@example.com"], "instead_of": ["typo@example.com"]}
    again = team.support.decide(copy, "replace", **correction | {"to": ["other@example.com"]})
    assert again.json()["field"] == "to"
    assert team.support.decide(copy, "replace", **correction).status_code == 201
    dispatch.drain(channel.id)
    received = sorted(to for each in mail_server.envelopes for to in each.rcpt_tos)
    assert received == ["other@example.com", "right@example.com", "typo@example.com"]
