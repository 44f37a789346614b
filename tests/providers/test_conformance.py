"""What every hosted provider must do. `http`, `webhook` and `smtp` have suites of their own too."""

from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from ledger import providers
from ledger.sending import answers, calls, claims, dispatch
from reconciliation.evidence import look_ups
from reconciliation.models import LookUp, LookUpTurn, ReceivedEvent
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST, STALL
from tests.support.hosted import FAIL_AFTER_ACTING, FAKES, RATE_LIMIT, REJECT
from tests.support.hosting import on, on_all_but
from tests.support.server import Reply
from tests.support.team import problem

every = on_all_but()
with_keys = on("resend", "stripe")
with_search = on_all_but("ses")


def findings(team, intent):
    return [step["finding"] for step in team.app.row(intent)["evidence"]]


def test_every_provider_is_covered():
    apart = {"api", "caller", "http", "pagerduty", "webhook", "smtp"}
    assert {fake.name for fake in FAKES} | apart == set(providers.names())


@every
def test_a_send_is_tagged_and_gives_the_providers_id(hosted):
    intent = hosted.send()
    [effect] = hosted.fake.effects
    assert (intent.state, intent.result["id"], effect.tag) == (
        "accepted",
        effect.id,
        str(intent.id),
    )
    assert (effect.key == str(intent.id)) == hosted.fake.keeps_keys


@every
def test_only_the_providers_own_words_prove_a_refusal(hosted, monkeypatch):
    hosted.configure(retry_delay="1h")
    gateway = [Reply(status, b"<html>Gateway</html>") for status in (200, 400, 403, 408, 429, 502)]
    steps = [RATE_LIMIT, REJECT, FAIL_AFTER_ACTING, LOSE_REQUEST, *gateway]
    states = [hosted.send(step).state for step in steps]
    assert states == ["queued", "failed"] + ["unknown"] * 8
    assert len(hosted.fake.sends) == len(steps)
    monkeypatch.setenv("API_KEY", "a-wrong-key")
    assert hosted.send().state == "failed"


@every
def test_every_attempt_is_the_same_request(hosted):
    hosted.configure(retry_delay="0s")
    assert hosted.send(RATE_LIMIT).state == "accepted"
    first, second = hosted.fake.sends
    assert (first.body, first.headers["Idempotency-Key"]) == (
        second.body,
        second.headers["Idempotency-Key"],
    )


@every
def test_the_gate_reads_the_guarantee_and_the_page_shows_it(hosted, team):
    intent = hosted.unknown()
    team.support.find(intent, "nothing_found")
    replay = team.support.decide(intent, "replay")
    dispatch.drain(hosted.channel.id)
    assert replay.status_code == (201 if hosted.fake.keeps_keys else 409)
    assert team.app.state(intent) == ("accepted" if hosted.fake.keeps_keys else "unknown")
    assert len(hosted.fake.effects) == 1
    page = team.support.browser.get("/channels/hosted/").text
    assert all(fact.source in page for _, fact in hosted.channel.guarantee.facts)


@with_keys
@pytest.mark.parametrize("conflict", ["still running", "another body"])
def test_a_replays_conflict_stays_unknown(hosted, team, conflict):
    hosted.configure(timeout="500ms")
    intent = hosted.unknown(STALL)
    if conflict == "another body":
        hosted.fake.keys[str(intent.id)] = (b"another", Reply())
    hosted.configure(timeout="10s")
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "replay")
    dispatch.drain(hosted.channel.id)
    row = team.app.row(intent)
    assert (row["state"], row["attempts"][1]["outcome"]) == ("unknown", "unknown")
    assert row["attempts"][1]["status"] in (400, 409)
    assert len(hosted.fake.effects) == 1


@with_keys
def test_no_replay_once_the_key_may_be_forgotten(hosted, team):
    hosted.configure(auto_replay=True)
    hosted.fake.lagging = True
    intent = hosted.unknown()
    pass_time(hours=22)
    hosted.fake.keys.clear()
    hosted.look_up()
    assert problem(team.support.decide(intent, "replay")) == (409, "replay_not_covered")
    dispatch.drain(hosted.channel.id)
    assert len(hosted.fake.effects) == 1


@with_search
def test_a_look_up_follows_paging_and_settles_with_the_recovered_id(hosted, team):
    intents = [hosted.unknown(), hosted.unknown(FAIL_AFTER_ACTING)]
    for _ in range(7):
        hosted.send()
    hosted.look_up()
    for intent, effect in zip(intents, hosted.fake.effects, strict=False):
        row = team.app.row(intent)
        assert (row["state"], row["result"]["id"], row["case"]) == ("accepted", effect.id, None)
        assert effect.id in row["result"]["reply"]
        assert (row["evidence"][0]["origin"], row["decisions"]) == ("look_up", [])
    reads = [(r.target, r.body) for r in hosted.fake.requests if not hosted.fake.is_send(r)]
    assert len(reads) == len(set(reads))
    assert set(hosted.fake.copies.values()) == {1}
    assert not LookUp.objects.exists()


@with_search
def test_an_empty_look_up_respects_lag_and_never_settles(hosted, team):
    hosted.fake.lagging = True
    intent = hosted.unknown()
    hosted.look_up()
    pass_time(minutes=31)
    hosted.fake.effects[0].at -= timedelta(minutes=31)
    hosted.look_up()
    version = team.app.row(intent)["version"]
    hosted.look_up()
    assert findings(team, intent) == ["inconclusive", "nothing_found", "nothing_found"]
    assert team.app.row(intent)["version"] == version
    assert problem(team.owner.decide(intent, "mark_failed")) == (409, "proof_required")
    hosted.fake.effects[0].indexed = True
    hosted.look_up()
    assert team.app.state(intent) == "accepted"


@with_search
def test_several_matches_settle_nothing(hosted, team):
    hosted.configure(auto_replay=True)
    intent = hosted.unknown()
    [first] = hosted.fake.effects
    second = hosted.fake.act(first.tag, first.sent, first.key)
    hosted.look_up()
    row = team.app.row(intent)
    assert (row["state"], findings(team, intent), row["decisions"]) == (
        "unknown",
        ["inconclusive"],
        [],
    )
    assert second.id in row["evidence"][0]["note"]
    assert [i["kind"] for i in team.owner.get("/incidents").json()["items"]] == ["duplicate"]
    team.owner.find(intent, "not_accepted")
    for action in ("mark_failed", "resend_at_risk"):
        assert problem(team.owner.decide(intent, action)) == (409, "proof_required")


@with_search
def test_a_check_that_had_to_wait_is_made_even_for_a_failed_row(hosted, team):
    intent = hosted.unknown()
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    hosted.look_up()
    LookUpTurn.objects.update(free_at=datetime.now(UTC) + timedelta(hours=1))
    assert team.support.post(f"/intents/{intent}/look-up").status_code == 202
    hosted.look_up()
    assert team.app.state(intent) == "accepted"


@with_search
def test_a_429_stops_the_round_until_the_provider_says(hosted, team):
    intent = hosted.unknown()
    hosted.fake.read_script.append(Reply(429, headers={"Retry-After": "600"}))
    hosted.look_up()
    asked = len(hosted.fake.requests)
    pass_time(seconds=200)
    look_ups.run_due(hosted.channel.id)
    assert team.support.post(f"/intents/{intent}/look-up").status_code == 202
    assert (len(hosted.fake.requests), findings(team, intent)) == (asked, [])
    LookUpTurn.objects.update(free_at=datetime.now(UTC))
    look_ups.run_due(hosted.channel.id)
    assert team.app.state(intent) == "accepted"


@with_search
@pytest.mark.parametrize("reply", [Reply(503), Reply(200, b"<html>"), Reply(401)])
def test_a_failed_look_up_is_inconclusive(hosted, team, reply):
    intent = hosted.unknown()
    pass_time(hours=1)
    hosted.fake.read_script.append(reply)
    hosted.look_up()
    assert (team.app.state(intent), findings(team, intent)) == ("unknown", ["inconclusive"])


@on("resend", "postmark", "ses", "stripe")
def test_a_suggested_id_is_tried_first_and_counts_only_with_our_tag(hosted, team):
    other, lost, taken = hosted.send(), hosted.unknown(LOSE_REQUEST), hosted.unknown()
    for intent, suggested in ((lost, other.result["id"]), (taken, hosted.fake.effects[1].id)):
        team.support.post(
            f"/intents/{intent}/evidence",
            finding="inconclusive",
            source="Log",
            provider_id=suggested,
        )
        LookUpTurn.objects.all().delete()
        asked = len(hosted.fake.requests)
        team.support.browser.post(f"/intents/{intent}/check/")
        assert suggested in hosted.fake.requests[asked].path
    assert (team.app.state(lost), team.app.state(taken)) == ("unknown", "accepted")
    assert len(hosted.fake.requests) == asked + 1


@every
def test_an_event_settles_its_row_once_and_voids_a_waiting_resend(hosted, team):
    intent = hosted.unknown()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    event = hosted.event(hosted.fake.effects[0])
    assert [hosted.post(event).json()["new"] for _ in range(3)] == [1, 0, 0]
    dispatch.drain(hosted.channel.id)
    row = team.app.row(intent)
    assert (row["state"], row["result"]["id"]) == ("accepted", hosted.fake.effects[0].id)
    assert (findings(team, intent), len(row["events"])) == (["nothing_found", "accepted"], 1)
    assert len(hosted.fake.sends) == 1


@every
def test_an_event_before_the_sends_own_reply(hosted, team):
    intent = team.queue(hosted.channel, hosted.fake.payload)
    [claim] = claims.claim(hosted.channel.id, worker="slow").claims
    answer = answers.Answer.to(claim, calls.make(claim))
    hosted.post(hosted.event(hosted.fake.effects[0]))
    result = team.app.row(intent)["result"]
    answers.write(hosted.channel.id, [answer])
    row = team.app.row(intent)
    assert (row["state"], row["result"], row["attempts"][0]["outcome"]) == (
        "accepted",
        result,
        "accepted",
    )
    assert team.owner.get("/incidents").json()["items"] == []


@on_all_but("stripe")
def test_delivery_events_are_kept_apart_and_in_order(hosted, team):
    intent, now = hosted.send(), datetime.now(UTC)
    before = team.app.row(intent)
    for kind, age in (("complained", 0), ("delivered", 60), ("bounced", 30)):
        hosted.post(hosted.event(hosted.fake.effects[0], kind, now - timedelta(seconds=age)))
    row = team.app.row(intent)
    assert [event["delivery"] for event in row["events"]] == ["delivered", "bounced", "complained"]
    assert {event["recipient"] for event in row["events"]} == {"customer@example.com"}
    assert {**row, "events": []} == {**before, "version": before["version"] + 1}
    assert "says the provider" in team.support.browser.get(intent.get_absolute_url()).text


@every
def test_a_forged_stale_or_misdirected_event_changes_nothing(hosted, team):
    intent, fake = hosted.unknown(), hosted.fake
    genuine = hosted.event(fake.effects[0])
    if fake.name != "postmark":
        stale = hosted.event(fake.effects[0], at=datetime.now(UTC) - timedelta(hours=27))
        assert problem(hosted.post(stale)) == (401, "unauthenticated")
    with type(fake)() as forger:
        forger.event_secret = "whsec_" + "Zm9yZ2Vk" * 4
        forged = forger.event(fake.effects[0], "delivered", "evt_1", datetime.now(UTC))
    assert problem(hosted.post(forged)) == (401, "unauthenticated")
    for body in ("", "[]", "null", '"\\ud800"', "[" * 100_000):
        assert problem(hosted.post((body, {})))[0] in (400, 401)
    assert not ReceivedEvent.objects.exists()
    hosted.configure("another")
    assert hosted.post(genuine).status_code == 200
    row = team.app.row(intent)
    assert (row["state"], row["events"], row["evidence"]) == ("unknown", [], [])


@every
@pytest.mark.parametrize("through", ["an event", "a look-up"])
def test_a_real_duplicate_opens_an_incident_that_says_who_and_why(hosted, team, through):
    intent = hosted.unknown()
    hosted.fake.keys.clear()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk", reason="It cannot wait.")
    dispatch.drain(hosted.channel.id)
    if through == "an event" or hosted.fake.name == "ses":
        hosted.post(hosted.event(hosted.fake.effects[0]))
    else:
        hosted.look_up()
    [incident] = team.owner.get("/incidents").json()["items"]
    decision = incident["decision"]
    assert (incident["kind"], decision["decided_by"], decision["reason"]) == (
        "duplicate",
        "owner1",
        "It cannot wait.",
    )
    assert team.app.row(intent)["result"]["id"] == hosted.fake.effects[1].id


@every
def test_checking_a_channel_sends_nothing(hosted, team, monkeypatch):
    printed = StringIO()
    call_command("channel", "check", "hosted", stdout=printed)
    assert printed.getvalue().startswith("ok: ")
    monkeypatch.setenv("API_KEY", "a-wrong-key")
    with pytest.raises(CommandError):
        call_command("channel", "check", "hosted", stdout=printed)
    assert "refuses the credentials" in team.support.browser.post("/channels/hosted/").text
    assert hosted.fake.sends == []
