"""Each kind of unfinished work has an owner, a deadline and a notice, and ends in its own way."""

import json
from datetime import UTC, datetime

import pytest
from django.test import Client
from stripe import WebhookSignature

from console.config import save
from console.config.specs import ServiceSpec
from ledger.models import Intent
from ledger.sending import dispatch
from ledger.workers import heartbeats
from reconciliation import sweep
from reconciliation.alerts import raising
from reconciliation.incidents import outages
from reconciliation.models import InboxEntry, Incident
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY
from tests.support.factories import ChannelFactory
from tests.support.hosted import API_KEY, REJECT, FakeResend
from tests.support.mail import email
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import problem


def kind(team, intent):
    case = team.support.row(intent)["case"]
    return case and case["kind"]


def is_somebodys(team, intent, wanted):
    case = team.support.row(intent)["case"]
    listed = team.support.get(f"/cases?kind={wanted}&owner={case['owner']}").json()["items"]
    assert [(c["kind"], c["intent"], c["due_at"]) for c in listed] == [
        (wanted, str(intent), case["due_at"])
    ]
    assert str(intent) in team.support.browser.get("/").text
    assert str(intent) in team.support.browser.get(f"/?view={wanted}").text
    pass_time(hours=5)
    sweep.sweep()
    case = team.support.row(intent)["case"]
    assert (case["escalated"], case["owner"][:5]) == (True, "owner")
    assert InboxEntry.objects.filter(kind="escalated", person__username=case["owner"]).exists()
    return True


def heard(receiver):
    sweep.sweep()
    dispatch.drain(receiver.channel.id)
    return [effect.json["type"] for effect in receiver.effects]


def alerts(pager):
    for name in (heartbeats.WORKER, heartbeats.SWEEP):
        heartbeats.beat(name)
    raising.check()
    dispatch.drain(pager.channel.id)
    return [effect.json["type"] for effect in pager.effects]


def refund_fails(stripe, event_id):
    stripe.status = "failed"
    event = stripe._event(stripe.effects[0], event_id) | {"type": "refund.failed", "request": {}}
    body = json.dumps(event)
    signature = WebhookSignature.generate_signature_header(body, stripe.event_secret)
    answer = Client().post(
        "/events/refunds", body, "application/json", headers={"Stripe-Signature": signature}
    )
    assert answer.status_code < 300


def test_a_refund_that_fails_later_is_undone_until_someone_says_what_was_done(
    team, stripe, receiver
):
    refund = team.send(stripe.channel, stripe.payload, reference="R-1")
    assert kind(team, refund) is None
    refund_fails(stripe, "evt_1")
    refund_fails(stripe, "evt_2")
    # The two calls are open at once, so either may arrive first.
    assert sorted(heard(receiver)) == ["intent.accepted", "intent.undone"]
    assert is_somebodys(team, refund, "undone")
    assert "then reported that it failed" in words(team.support.browser.get(f"/intents/{refund}/"))
    assert problem(team.support.retry(refund)) == (409, "not_retryable")
    team.support.post(f"/intents/{refund}/dismiss", reason="Paid by bank transfer.")
    refund_fails(stripe, "evt_3")
    assert (kind(team, refund), team.app.state(refund)) == (None, "accepted")
    assert len(stripe.effects) == 1


@pytest.mark.parametrize(("criticality", "case"), [("standard", None), ("critical", "undone")])
def test_a_bounce_has_a_view_a_search_and_a_callback(
    team, receiver, monkeypatch, criticality, case
):
    with FakeResend() as fake:
        monkeypatch.setenv("API_KEY", API_KEY)
        monkeypatch.setenv("EVENT_SECRET", fake.event_secret)
        channel = team.channel(provider="resend", settings=fake.settings, criticality=criticality)
        bounced, delivered = team.send(channel, email()), team.send(channel, email(text="Other."))
        body, headers = fake.event(fake.effects[0], "bounced", "evt_1", datetime.now(UTC))
        Client().post("/events/crm", body, "application/json", headers=headers)
    assert kind(team, bounced) == case
    assert heard(receiver).count("intent.bounced") == 1
    for address in ("/?view=bounced", "/?q=bounced"):
        page = team.support.browser.get(address).text
        assert (str(bounced) in page, str(delivered) in page) == (True, False)


@pytest.mark.parametrize("ending", ["reopened", "withdrawn"])
def test_a_denial_of_an_accepted_row_is_disputed(team, ending):
    intent = team.unknown()
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")
    denial = team.support2.find(intent, "not_accepted").json()
    assert is_somebodys(team, intent, "disputed")
    assert team.support.post(f"/intents/{intent}/dismiss", reason="No.").status_code == 409
    if ending == "reopened":
        team.owner.decide(intent, "reopen")
    else:
        team.support2.post(f"/intents/{intent}/evidence/{denial['id']}/withdraw", reason="Wrong.")
    assert kind(team, intent) == {"reopened": "unknown", "withdrawn": None}[ending]


def test_a_partly_refused_mail_is_a_case_until_the_rest_are_sent_to(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    mail_server.faults["typo@example.com"] = "550 No such mailbox"
    mail = team.send(channel, email(to=["good@example.com", "typo@example.com"]))
    assert is_somebodys(team, mail, "partly_refused")
    team.support.decide(mail, "replace", to=["right@example.com"])
    dispatch.drain(channel.id)
    assert kind(team, mail) is None
    assert [e.rcpt_tos for e in mail_server.envelopes] == [
        ["good@example.com"],
        ["right@example.com"],
    ]


def claim(team, name):
    body = {"channel": "tools", "payload": {"n": 1}, "claim": name}
    return team.app.request("POST", "/claims", body, **{"Idempotency-Key": "k"}).json()


@pytest.mark.parametrize("ending", ["claimed", "cancelled"])
def test_a_released_callers_row_is_a_case_until_its_caller_comes(team, ending):
    team.channel("tools", provider="caller", settings={})
    row = claim(team, "first")["id"]
    team.app.post(f"/intents/{row}/outcome", claim="first", outcome="refused")
    team.support.retry(row)
    assert is_somebodys(team, row, "awaiting_caller")
    if ending == "claimed":
        assert claim(team, "second")["next_action"] == "perform"
    else:
        team.support.post(f"/intents/{row}/cancel", reason="Its run has ended.")
    assert kind(team, row) is None


def test_one_unknown_row_on_a_critical_channel_alerts_once(team, pager):
    team.unknown(team.channel("standard"))
    team.unknown(team.channel(criticality="critical"))
    pass_time(minutes=2)
    assert alerts(pager) == alerts(pager) == ["alert.critical"]


def through(team, channel, path):
    headers = {"Authorization": f"Bearer {team.app.token}"}
    kind = "application/x-www-form-urlencoded"
    return Client().post(f"/through/{channel}{path}", "charge=ch_1", kind, headers=headers)


def test_a_refusal_that_a_door_handed_on_opens_no_case_and_nobody_retries_it(team, stripe, worker):
    stripe.will(REJECT)
    declined = through(team, "refunds", "/v1/refunds")
    row = declined["Onceward-Intent-Id"]
    pass_time(minutes=5)
    sweep.sweep()
    assert (declined.status_code, team.app.state(row), kind(team, row)) == (402, "failed", None)
    assert problem(team.owner.retry(row)) == (409, "not_retryable")
    assert through(team, "refunds", "/v1/refunds").status_code == 200
    assert len(stripe.effects) == 1


def test_an_error_in_a_2xx_that_a_door_handed_on_is_not_retried_either(team, provider, worker):
    team.channel(provider="api", settings={"base_url": provider.url, "allowed": ["POST /post"]})
    provider.will(Reply(200, {"ok": False, "error": "not_in_channel"}))
    row = through(team, "crm", "/post")["Onceward-Intent-Id"]
    Tab(team.support, f"/intents/{row}/", "What did you see?").submit(saw="refused", reason="Log.")
    assert (team.app.state(row), kind(team, row)) == ("failed", None)
    assert (problem(team.owner.retry(row)), provider.effects) == ((409, "not_retryable"), [])


def test_a_paused_channel_puts_no_banner_on_another_channels_pages(team):
    other = team.unknown(team.channel("other"))
    own = team.unknown(team.channel("dead", pause_after=1))
    pages = [own.get_absolute_url(), other.get_absolute_url(), "/channels/other/"]
    shown = ["/channels/dead/" in team.support.browser.get(path).text for path in pages]
    assert shown == [True, False, False]


def test_a_new_outage_soon_after_a_resolved_one_alerts_and_needs_acknowledging(team, pager):
    channel = team.channel()
    for step in (502, LOSE_REPLY, 502):
        team.unknown(channel, step)
    assert alerts(pager) == ["alert.incident"]
    [first] = Incident.objects.all()
    team.support.post(f"/incidents/{first.id}/acknowledge", reason="Seen.")
    for row in Intent.objects.filter(channel=channel):
        team.support.find(row, "accepted")
        team.support.decide(row, "mark_accepted")
    alerts(pager)
    pass_time(minutes=5)
    for _ in range(3):
        team.unknown(channel)
    outages.group()
    second = Incident.objects.get(resolved_at=None)
    assert (second != first, second.acknowledged_at, second.cases.count()) == (True, None, 3)
    assert alerts(pager).count("alert.incident") == 2


def test_a_review_names_whoever_dismissed_or_retried(team):
    channel = team.channel()
    rows = [team.unknown(channel) for _ in range(3)]
    outages.group()
    for row in rows:
        team.support.find(row, "not_accepted")
        team.support.decide(row, "mark_failed")
    team.support2.post(f"/intents/{rows[0]}/dismiss", reason="A test order.")
    team.owner2.retry(rows[1])
    review = words(team.admin.browser.get(f"/incidents/{Incident.objects.get().id}/review/"))
    assert all(name in review for name in ("support1", "support2", "owner2", "A test order."))
    trail = team.admin.get("/audit?kind=decisions&actor=support2").json()["items"]
    assert [entry["event"] for entry in trail] == ["dismissed"]


def test_alerts_by_another_services_channel_belong_to_the_service_that_they_are_about(team, pager):
    outsider = team.outsider
    save.alerting(ServiceSpec(name="billing", owners=[], alerts=[{"channel": "pager"}]))
    theirs = ChannelFactory(
        name="secretive", service=team.other_service, settings={"url": team.provider.url}
    )
    outsider.post(f"/channels/{theirs}/pause", reason="Their outage.")
    assert alerts(pager) == ["alert.paused"]
    alert = Intent.objects.get(channel=pager.channel)
    assert outsider.get(f"/intents/{alert}").status_code == 200
    for reader in (team.support, team.app):
        assert reader.get(f"/intents/{alert}").status_code == 404
        for path in ("/intents", "/intents?channel=pager", "/intents?q=alert", "/suppressions"):
            assert reader.get(path).json()["items"] == []
    for path in ("/?view=all", "/?q=secretive", "/channels/pager/", "/dashboard/", "/?format=csv"):
        page = team.owner.browser.get(path).getvalue().decode()
        assert str(alert) not in page
