import smtplib

import pytest
from django.test import Client

from console import tokens
from console.config import save
from console.config.specs import ServiceSpec
from console.doors import smtp
from ledger.models import Channel, Intent, Service
from ledger.sending import dispatch, throttle
from reconciliation.models import Alerting
from reconciliation.notifications import callbacks
from tests.support import database
from tests.support.mail import email
from tests.support.smtp_door import PLAIN, send
from tests.support.tabs import Tab, words
from tests.support.team import problem


def tab(team, subject, change):
    path = f"/manage/{type(subject).__name__.lower()}s/{subject.id}/{change}/"
    return Tab(team.admin, path, change.capitalize())


@pytest.fixture(params=["channel", "service"])
def change(request, team):
    def make(channel, change="retire"):
        subject = channel if request.param == "channel" else team.service
        assert tab(team, subject, change).submit().status_code == 302

    return make


def test_it_answers_repeats_and_takes_nothing_new_until_it_is_restored(team, change):
    channel = team.channel(criticality="low")
    in_doubt, waiting = team.unknown(channel), team.queue(channel, key="old")
    change(channel)
    team.configure()
    team.channel(criticality="low")
    assert problem(team.app.submit(channel)) == (410, "retired")
    assert team.app.submit(channel, key="old").json()["id"] == str(waiting.id)
    assert problem(team.app.submit(channel, {"n": 2}, key="old")) == (422, "key_reused")
    items = [{"channel": "crm", "payload": {"n": 1}, "key": key} for key in ("old", "fresh")]
    answered = team.app.post("/batches/b/items", items=items).text
    assert (answered.count('"retired"'), str(waiting.id) in answered) == (1, True)
    assert '"retired"' in team.app.get("/batches/b/items").text
    assert team.app.get("/channels").json()["items"] == []
    assert "is retired" in words(team.support.browser.get(channel.get_absolute_url()))
    dispatch.drain(channel.id)
    assert team.app.state(waiting) == "accepted"
    team.support.find(in_doubt, "accepted")
    team.support.decide(in_doubt, "mark_accepted")
    assert team.app.state(in_doubt) == "accepted"
    database.pass_time(days=2)
    assert problem(team.app.submit(channel, key="old")) == (410, "retired")
    assert Intent.objects.count() == 2
    change(channel, "restore")
    assert team.app.submit(channel).status_code == 202


def test_claims(team, change):
    channel = team.channel(provider="caller", settings={})
    claim = {"channel": "crm", "payload": {"n": 1}, "claim": "a-random-claim-string"}
    first = team.app.post("/claims", **claim, reference="a").json()
    change(channel)
    assert problem(team.app.post("/claims", **claim, reference="b")) == (410, "retired")
    assert team.app.post("/claims", **claim, reference="a").json()["id"] == first["id"]


def test_through(team, change, worker):
    settings = {"base_url": team.provider.url, "allowed": ["POST /orders/*"]}
    channel = team.channel(provider="api", settings=settings)
    sdk = Client(headers={"Authorization": f"Bearer {team.app.token}"})
    first = sdk.post("/through/crm/orders/1", {"n": 1}, "application/json")
    change(channel)
    assert problem(sdk.post("/through/crm/orders/2", {"n": 1}, "application/json"))[1] == "retired"
    again = sdk.post("/through/crm/orders/1", {"n": 1}, "application/json")
    assert again["Onceward-Intent-Id"] == first["Onceward-Intent-Id"]


def test_smtp(team, change, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    with smtp.running("127.0.0.1", 0) as port, smtplib.SMTP("127.0.0.1", port, "a.test") as session:
        session.login("crm", team.app.token)
        first = send(session)
        change(channel)
        assert (send(session), first[:3]) == (first, "250")
        assert send(session, PLAIN + b"More.\r\n").startswith("550 5.7.1 retired: This channel")
        assert Intent.objects.count() == 1
        change(channel, "restore")
        assert send(session, PLAIN + b"More.\r\n").startswith("250")
    dispatch.drain(channel.id)
    assert len(mail_server.envelopes) == 2


def test_a_replacement_settles_an_open_row_and_is_sent(team, change, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    mail_server.faults["customer@example.com"] = "550 No such mailbox"
    original = team.send(channel, email())
    change(channel)
    assert team.support.decide(original, "replace", to=["right@example.com"]).status_code == 201
    dispatch.drain(channel.id)
    row = team.app.row(original)
    assert (row["state"], team.app.state(row["replaced_by"])) == ("closed", "accepted")
    assert [envelope.rcpt_tos for envelope in mail_server.envelopes] == [["right@example.com"]]


def test_a_retired_service_is_still_told_of_its_open_rows(team, receiver):
    channel = team.channel()
    team.queue(channel)
    team.configure(retired=True)
    dispatch.drain(channel.id)
    callbacks.record()
    assert Intent.objects.filter(channel=receiver.channel).count() == 1


def test_a_callbacks_channel_follows_the_callback(team, receiver):
    assert tab(team, receiver.channel, "retire").submit().status_code == 409
    for callback in (None, receiver.channel.settings):
        save.callback(ServiceSpec(name="quotes", owners=[], callback=callback))
        assert Channel.objects.get().retired is (callback is None)


def test_renaming_takes_routes_and_callbacks_along(team, receiver):
    channel = team.channel()
    team.channel("other")
    save.alerting(ServiceSpec(name="quotes", owners=[], alerts=[{"channel": "crm"}]))
    renaming, stale = tab(team, channel, "rename"), tab(team, channel, "delete")
    assert [renaming.submit(name=name).status_code for name in ("other", "a b")] == [400, 400]
    assert renaming.submit(name="leads").status_code == 302
    assert Alerting.objects.get().routes[0]["channel"] == "leads"
    assert "is now leads" in words(stale.submit())
    assert "Remove that route first" in words(tab(team, channel, "delete").submit())
    assert tab(team, team.service, "rename").submit(name="sales").status_code == 302
    assert Channel.objects.get(is_reserved=True).name == "sales-callbacks"
    assert team.app.submit("leads").status_code == 202


@pytest.mark.parametrize("what", ["rename", "delete"])
def test_a_row_that_arrives_meanwhile_bars_it(team, what):
    channel = team.channel()
    opened = [tab(team, subject, what) for subject in (channel, team.service)]
    team.queue(channel)
    assert all("Retire it instead" in words(each.submit(name="new")) for each in opened)
    assert f"/{what}/" not in team.admin.browser.get("/manage/services/").text


def test_deleting(team, receiver):
    channel, paused = team.channel(), team.channel("paused")
    limited = tokens.create(team.service, channels=[channel])
    assert tab(team, channel, "delete").submit()["Location"] == "/channels/"
    assert tokens.actor_for(limited) is None
    assert tab(team, team.outsider and team.other_service, "delete").submit().status_code == 302
    throttle.pause(paused, actor=team.owner.actor, reason="Why not.")
    assert "history that must be kept" in words(tab(team, team.service, "delete").submit())
    assert Service.objects.get().roles.count() == 4
    assert Channel.objects.count() == 2


def test_deleting_a_service_takes_all_that_is_its_own(team, receiver):
    team.channel()
    save.alerting(ServiceSpec(name="quotes", owners=[], alerts=[{"channel": "crm"}]))
    token = team.app.token
    assert tab(team, team.service, "delete").submit().status_code == 302
    assert (Service.objects.count(), Channel.objects.count()) == (0, 0)
    assert tokens.actor_for(token) is None
    assert "quotes" in words(team.admin.browser.get("/audit/"))
