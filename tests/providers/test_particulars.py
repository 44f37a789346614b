"""Where one provider differs from the rest."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from ledger.providers.kit.events import Inbound
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.sending import channel_checks, dispatch
from tests.support.hosted import FAIL_AFTER_ACTING, REJECT
from tests.support.hosting import on
from tests.support.mail import email
from tests.support.server import Reply, free_port
from tests.support.team import problem

PAYMENT = {"path": "/v1/payment_intents", "params": {"amount": 100, "confirm": True}}


def test_an_unconfirmed_fact_never_authorises_a_replay():
    documented = Guarantee(
        "Key", timedelta(hours=24), True, key=Fact("Kept."), concurrency=Fact("Safe.")
    )
    assert (documented.terms.key_retention, documented.terms.concurrent_safe) == (
        timedelta(1),
        True,
    )
    assert replace(documented, key=Fact("Kept.", confirmed=False)).terms.key_retention is None
    assert not replace(documented, concurrency=Fact("Safe.", confirmed=False)).terms.concurrent_safe


@on("resend")
def test_a_guess_by_recipient_and_time_settles_nothing(hosted, team):
    hosted.fake.shows_tags = False
    intent = hosted.unknown()
    hosted.look_up()
    row = team.app.row(intent)
    assert (row["state"], row["evidence"][0]["finding"]) == ("unknown", "inconclusive")
    assert "Only recipient, subject and time match" in row["evidence"][0]["note"]


@on("resend")
def test_a_send_only_key_is_a_warning(hosted):
    hosted.fake.read_script.append(Reply(401, {"name": "restricted_api_key"}))
    assert [check.result for check in channel_checks.run(hosted.channel)] == ["warning"]


@on("postmark")
def test_postmark_names_inactive_recipients_only_in_its_message(hosted):
    words = "Message OK, but will not deliver to these inactive addresses: gone@example.com."
    reply = Reply(200, {"MessageID": "m1", "ErrorCode": 0, "Message": words})
    intent = hosted.send(reply, payload=email(to=["one@example.com", "Gone@example.com"]))
    assert list(intent.result["refused_recipients"]) == ["Gone@example.com"]


@on("mailgun")
def test_a_mailgun_signature_cannot_be_moved_to_another_event(hosted, team):
    hosted.send()
    intent = hosted.unknown()
    overheard, forged = (hosted.event(effect) for effect in hosted.fake.effects)
    hosted.post(overheard)
    spliced = {**json.loads(forged[0]), "signature": json.loads(overheard[0])["signature"]}
    assert problem(hosted.post((json.dumps(spliced), {}))) == (401, "unauthenticated")
    hosted.post(hosted.event(hosted.fake.effects[1], "rejected"))
    assert team.app.state(intent) == "unknown"


@on("ses")
def test_sns_is_believed_only_for_our_topic_and_its_subscription_is_confirmed(hosted, team):
    intent, fake = hosted.unknown(), hosted.fake
    asking = {"Type": "SubscriptionConfirmation", "MessageId": "1", "Message": "Hi", "Token": "t"}
    assert hosted.post(fake.signed(**asking, SubscribeURL="https://x.example/")).status_code == 200
    assert fake.requests[-1].query == {
        "Action": "ConfirmSubscription",
        "TopicArn": fake.topic,
        "Token": "t",
    }
    fake.topic = "arn:aws:sns:eu-west-1:999999999999:theirs"
    assert hosted.post(hosted.event(fake.effects[0])).status_code == 401
    hosted.look_up()
    assert "only by its own id" in team.app.row(intent)["evidence"][0]["note"]


@on("stripe")
def test_stripes_cached_500_stays_unknown_through_bounded_replays(hosted, team):
    hosted.configure(auto_replay=True, max_attempts=3)
    hosted.fake.lagging = True
    intent = hosted.unknown(FAIL_AFTER_ACTING)
    for _ in range(6):
        hosted.look_up()
        dispatch.drain(hosted.channel.id)
    row = team.app.row(intent)
    assert (row["state"], [a["status"] for a in row["attempts"]]) == ("unknown", [500] * 4)
    assert len(hosted.fake.effects) == 1


@on("stripe")
def test_objects_left_by_a_declined_card_are_not_an_acceptance(hosted, team):
    fake = hosted.fake
    fake.kind, fake.status = "payment_intent", "requires_payment_method"
    declined, lost = hosted.send(REJECT, payload=PAYMENT), hosted.unknown(payload=PAYMENT)
    for effect in (fake.act(str(declined.id), {}), fake.effects[0]):
        hosted.post(hosted.event(effect))
    hosted.look_up()
    assert (team.app.state(declined), team.app.state(lost)) == ("failed", "unknown")
    assert "does not show success" in team.app.row(lost)["evidence"][0]["note"]


@on("stripe")
def test_a_payments_charge_is_not_a_second_payment_and_search_comes_last(hosted, team):
    fake = hosted.fake
    fake.kind, fake.has_events = "payment_intent", False
    intent = hosted.unknown(payload=PAYMENT)
    hosted.look_up()
    assert [r.path for r in fake.requests[1:]] == ["/v1/events", "/v1/payment_intents/search"]
    fake.kind = "charge"
    hosted.post(hosted.event(fake.act(str(intent.id), {}, str(intent.id))))
    assert team.app.state(intent) == "accepted"
    assert team.owner.get("/incidents").json()["items"] == []


@on("stripe")
def test_someone_elses_request_on_the_same_object_is_not_proof(hosted, team):
    hosted.configure(settings={"allowed_paths": ["/v1/payment_intents/*/capture"]})
    error = Reply(500, {"error": {"type": "api_error", "payment_intent": {"id": "pi_1"}}})
    intent = hosted.unknown(error, payload={"path": "/v1/payment_intents/pi_1/capture"})
    hosted.fake.kind = "payment_intent"
    hosted.post(hosted.event(replace(hosted.fake.act("", {}, "their-key"), id="pi_1")))
    assert team.app.state(intent) == "unknown"


@on("stripe")
@pytest.mark.parametrize(
    "payload",
    [
        {"path": "/v1/payouts"},
        {"path": "/v1/refunds/../payouts"},
        {"path": "/v1/refunds?x=1"},
        {"path": "/v1/refunds", "params": {"metadata": {"onceward_intent": "another"}}},
        {"path": "/v1/refunds", "params": []},
    ],
)
def test_stripe_payloads_stay_within_the_allowed_paths(hosted, team, payload):
    assert problem(team.app.submit(hosted.channel, payload)) == (422, "invalid_payload")


@on("stripe")
def test_a_path_is_checked_again_when_it_is_sent(hosted, team):
    hosted.configure(settings={"allowed_paths": ["/v1/payment_intents/*/capture"]})
    capture = {"path": "/v1/payment_intents/pi_1/capture"}
    assert hosted.send(payload=capture).state == "accepted"
    assert hosted.fake.sends[0].body == b""
    intent = team.queue(hosted.channel, capture)
    hosted.configure()
    dispatch.drain(hosted.channel.id)
    assert (team.app.state(intent), len(hosted.fake.sends)) == ("failed", 1)


def test_checking_an_endpoint_or_a_mail_server_only_connects(team, provider, mail_server):
    closed = {"host": "127.0.0.1", "port": free_port(), "security": "none"}
    channels = [
        team.channel("a"),
        team.channel("b", provider="smtp", settings=mail_server.settings),
        team.channel("c", settings={"url": f"http://127.0.0.1:{free_port()}/"}),
        team.channel("d", provider="smtp", settings=closed),
    ]
    assert [channel_checks.run(channel)[0].result for channel in channels] == [
        "ok",
        "ok",
        "failed",
        "failed",
    ]
    assert (provider.requests, mail_server.envelopes) == ([], [])


def test_a_guarantee_can_quote_the_key_and_changing_that_ends_the_cover(team, provider):
    terms = {"key_header": "Idempotency-Key", "key_retention": "24h", "concurrent_safe": True}
    provider.will(Reply(500))
    intent = team.send(team.channel(guarantee={**terms, "quote_key": True}))
    assert provider.requests[0].headers["Idempotency-Key"] == f'"{intent.id}"'
    team.channel(guarantee=terms)
    team.support.find(intent, "nothing_found")
    assert problem(team.support.decide(intent, "replay")) == (409, "replay_not_covered")


@pytest.mark.parametrize(
    ("hosted", "kind"),
    [
        ("resend", "failed"),
        ("ses", "Reject"),
        ("ses", "Rendering Failure"),
        ("sendgrid", "unsent"),
        ("postmark", "unsent"),
        ("mailgun", "rejected"),
    ],
    indirect=["hosted"],
)
def test_mail_that_the_provider_never_sent_is_no_bounce_and_no_proof(hosted, team, kind):
    intent = hosted.unknown()
    hosted.post(hosted.event(hosted.fake.effects[0], kind))
    row = team.app.row(intent)
    assert (row["state"], [event["delivery"] for event in row["events"]]) == ("unknown", ["failed"])


@on("resend")
def test_resends_record_of_a_failed_mail_settles_nothing(hosted, team):
    hosted.fake.last_event = "failed"
    intent = hosted.unknown()
    hosted.look_up()
    row = team.app.row(intent)
    assert (row["state"], row["evidence"][0]["finding"]) == ("unknown", "inconclusive")


@on("stripe")
def test_only_the_failure_of_its_own_object_undoes_a_stripe_row(hosted):
    fake, adapter = hosted.fake, hosted.channel.adapter
    hosted.send()
    undoes = []
    for fake.kind, fake.status in (
        ("refund", "failed"),
        ("refund", "pending"),
        ("charge", "failed"),
    ):
        body, headers = hosted.event(fake.effects[0])
        [event] = adapter.parse_event(Inbound(headers, body.encode()))
        undoes.append(adapter.is_undoing(event, json.dumps(fake.payload).encode()))
    assert undoes == [True, False, False]


@on("sendgrid")
def test_sendgrid_gets_a_to_in_each_copy_and_shows_nobody_a_blind_one(hosted, team):
    a, b, c = ({"email": f"{name}@example.com"} for name in "abc")
    blind = email(to=[], bcc=[a["email"], b["email"]])
    lost = hosted.unknown(payload=blind)
    hosted.send(payload=blind | {"cc": [c["email"]]})
    assert [effect.sent["personalizations"] for effect in hosted.fake.effects] == [
        [{"to": [a]}, {"to": [b]}],
        [{"to": [c], "bcc": [a, b]}],
    ]
    hosted.look_up()
    assert team.app.state(lost) == "accepted"


@on("resend")
def test_resend_takes_one_blind_copy_alone_and_more_are_refused_at_once(hosted, team):
    assert hosted.send(payload=email(to=[], bcc=["a@example.com"])).state == "accepted"
    several = email(to=[], bcc=["a@example.com", "b@example.com"])
    assert problem(team.app.submit(hosted.channel, several)) == (422, "invalid_payload")
    assert [effect.sent["to"] for effect in hosted.fake.effects] == [["a@example.com"]]
