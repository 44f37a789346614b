"""When a retry gets a new provider key, and that everything afterwards follows that key."""

from datetime import UTC, datetime

import pytest
from django.db import IntegrityError

from ledger import db, replay_cover
from ledger.actors import RESTORE
from ledger.errors import Invalid
from ledger.models import Attempt, Intent
from ledger.providers.kit.verdict import Stage, Verdict
from ledger.sending import answers, calls, claims, dispatch
from reconciliation import restoring
from reconciliation.evidence import look_ups
from tests.support import exports
from tests.support.database import pass_time
from tests.support.endpoint import ACCEPT, LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import dry_run
from tests.support.hosted import RATE_LIMIT, REJECT
from tests.support.hosting import on
from tests.support.team import KEYED

CAPTURE = {"path": "/v1/payment_intents/pi_1/capture"}
PAYMENT = {"path": "/v1/payment_intents", "params": {"amount": 1850, "confirm": True}}


def retry(hosted, intent, *steps):
    hosted.fake.will(*steps)
    assert hosted.team.support.retry(intent).status_code == 200
    dispatch.drain(hosted.channel.id)
    return Intent.objects.get(id=intent.id)


def keys_sent(hosted):
    return [request.headers["Idempotency-Key"] for request in hosted.fake.sends]


def clear(team, intent):
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    assert team.app.state(intent) == "failed"


@on("stripe")
def test_a_refund_that_was_refused_goes_through_after_a_top_up(hosted, team):
    first = hosted.send(REJECT)
    intent = retry(hosted, retry(hosted, first, REJECT))
    assert (intent.state, intent.key) == ("accepted", first.key)
    assert hosted.fake.copies == {str(intent.id): 1}
    assert keys_sent(hosted) == [str(intent.id), f"{intent.id}-2", f"{intent.id}-3"]
    row, last = team.app.row(intent), keys_sent(hosted)[-1]
    assert [attempt["provider_key"] for attempt in row["attempts"]] == keys_sent(hosted)
    assert row["provider_key"] == last
    assert last in team.support.browser.get(intent.get_absolute_url()).text
    assert [found["id"] for found in team.support.get(f"/intents?q={last}").json()["items"]] == [
        row["id"]
    ]
    assert len({request.body for request in hosted.fake.sends}) == 1


@on("stripe")
def test_automatic_attempts_keep_their_key(hosted):
    hosted.configure(retry_delay="0.01s")
    intent = retry(hosted, hosted.send(RATE_LIMIT, REJECT), RATE_LIMIT)
    assert keys_sent(hosted) == [str(intent.id)] * 2 + [f"{intent.id}-3"] * 2


@on("stripe")
def test_a_key_that_never_left_is_kept_and_does_not_stop_a_later_change(hosted, team):
    intent = team.queue(hosted.channel, hosted.fake.payload)
    [claim] = claims.claim(hosted.channel.id, worker="a").claims
    answers.write(hosted.channel.id, [answers.Answer.to(claim, Verdict.refused(Stage.CONNECTING))])
    assert retry(hosted, retry(hosted, intent, REJECT)).state == "accepted"
    assert keys_sent(hosted) == [str(intent.id), f"{intent.id}-3"]


@on("stripe")
def test_a_mistaken_finding_makes_no_duplicate(hosted, team):
    intent = retry(hosted, hosted.send(REJECT), LOSE_REPLY)
    clear(team, intent)
    assert retry(hosted, intent).state == "accepted"
    assert (len(hosted.fake.effects), keys_sent(hosted)[1:]) == (1, [f"{intent.id}-2"] * 2)


@on("stripe")
@pytest.mark.parametrize("doubt", ["lost request", "late refusal", "restore"])
def test_a_row_that_was_ever_in_doubt_keeps_its_key(hosted, team, doubt):
    if doubt == "lost request":
        intent = hosted.unknown(LOSE_REQUEST)
    elif doubt == "late refusal":
        intent = team.queue(hosted.channel, hosted.fake.payload)
        [claim] = claims.claim(hosted.channel.id, worker="slow").claims
        hosted.fake.will(REJECT)
        answer = answers.Answer.to(claim, calls.make(claim))
        pass_time(minutes=1)
        answers.expire_leases(hosted.channel.id)
        answers.write(hosted.channel.id, [answer])
    else:
        intent = hosted.send(REJECT)
        restoring.commits_were_lost(actor=RESTORE, reason="Restored.")
        team.owner.post("/channels/hosted/resume", reason="Checked.")
        pass_time(minutes=1)
    if team.app.state(intent) == "unknown":
        clear(team, intent)
    intent = retry(hosted, retry(hosted, intent, REJECT), ACCEPT)
    assert (intent.state, keys_sent(hosted)) == ("failed", [str(intent.id)] * 3)


@on("stripe")
def test_replay_cover_runs_from_the_first_use_of_the_new_key(hosted, team):
    intent = hosted.send(REJECT)
    pass_time(days=3)
    intent = retry(hosted, intent, LOSE_REPLY)
    covered = []
    for hours in (21, 1, -1):
        pass_time(hours=hours)
        surely = Intent.objects.filter(replay_cover.certainly_covered(hosted.channel, db.now()))
        covered.append((replay_cover.of(intent).ends_at > db.now(), surely.exists()))
    assert covered == [(True, True), (False, False), (True, True)]
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "replay")
    dispatch.drain(hosted.channel.id)
    assert (team.app.state(intent), len(hosted.fake.effects)) == ("accepted", 1)


def test_a_callers_channel_cannot_declare_it(team):
    with pytest.raises(Invalid, match="stores_refusals"):
        team.channel(provider="caller", settings={}, guarantee=KEYED | {"stores_refusals": True})


@on("resend")
def test_a_provider_that_does_not_say_that_it_stores_refusals_keeps_its_key(hosted):
    intent = retry(hosted, hosted.send(REJECT))
    assert keys_sent(hosted) == [str(intent.id)] * 2


@pytest.mark.parametrize(("stores", "suffix"), [(False, ""), (True, "-2")])
def test_a_channel_can_declare_it_and_is_looked_up_by_the_new_key(team, provider, stores, suffix):
    settings = {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}
    channel = team.channel(settings=settings, guarantee=KEYED | {"stores_refusals": stores})
    provider.will(422, LOSE_REPLY)
    intent = team.send(channel)
    team.support.retry(intent)
    dispatch.drain(channel.id)
    pass_time(minutes=1)
    look_ups.run_due(channel.id)
    [effect] = provider.effects
    assert effect.headers["Idempotency-Key"] == f"{intent.id}{suffix}"
    assert (provider.copies, team.app.state(intent)) == ({str(intent.id): 1}, "accepted")


@on("stripe")
@pytest.mark.parametrize("way", ["look-up", "event"])
def test_a_request_with_no_tag_is_found_by_its_new_key(hosted, team, way):
    hosted.configure(settings={"allowed_paths": ["/v1/payment_intents/*/capture"]})
    hosted.fake.kind = "payment_intent"
    intent = hosted.send(REJECT, payload=CAPTURE)
    pass_time(days=3)
    assert retry(hosted, intent, LOSE_REPLY).state == "unknown"
    if way == "event":
        hosted.post(hosted.event(hosted.fake.effects[0]))
    else:
        hosted.look_up()
        since = int(hosted.fake.requests[-1].query["created[gte]"])
        assert datetime.now(UTC).timestamp() - since < 3600
    assert team.app.state(intent) == "accepted"


@on("stripe")
@pytest.mark.parametrize(
    ("statuses", "finding"), [(["Failed"], "inconclusive"), (["Failed", "Paid"], "accepted")]
)
def test_an_exports_line_for_the_refusal_says_nothing_of_the_retry(hosted, statuses, finding):
    intent = retry(hosted, hosted.send(REJECT, payload=PAYMENT), LOSE_REPLY)
    lines = [
        exports.Sent(f"pi_{n}", db.now(), ["a@example.com"], status=status, tag=str(intent.id))
        for n, status in enumerate(statuses)
    ]
    [result] = dry_run(hosted.channel, exports.stripe(lines)).results
    assert result.finding == finding


@on("stripe")
def test_the_database_keeps_an_attempts_key(hosted):
    retry(hosted, hosted.send(REJECT))
    with pytest.raises(IntegrityError, match="not allowed"):
        Attempt.objects.update(key_since=1)
