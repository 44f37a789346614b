from datetime import timedelta

from ledger import db
from reconciliation.decisions import gate
from reconciliation.incidents import buckets, outages
from reconciliation.models import Incident
from tests.support.database import pass_time
from tests.support.team import KEYED
from tests.support.waiting import together


def sizes():
    return [(i.channel.name, i.cause, i.cases.count()) for i in Incident.objects.order_by("id")]


def test_cases_group_by_channel_cause_and_time(team):
    crm, other = team.channel(), team.channel("other")
    for _ in range(3):
        team.unknown(crm)
        team.unknown(crm, 502)
    team.unknown(other)
    together(2, lambda _: outages.group())
    pass_time(minutes=14)
    team.unknown(crm)
    outages.group()
    pass_time(minutes=16)
    team.unknown(crm)
    outages.group()
    assert sizes() == [("crm", "no_answer", 4), ("crm", "unclear_answer", 3)]


def test_buckets_add_up_agree_with_the_gate_and_lead_to_their_rows(team):
    undecidable = team.unknown(team.channel())
    channel = team.channel(guarantee=KEYED)
    soon = (db.now() + timedelta(minutes=5)).isoformat()
    money = {"amount": "10.50", "currency": "gbp"}
    expected = {undecidable: "undecidable", team.unknown(channel, payload=money): "unchecked"}
    team.support.find(undecidable, "inconclusive")
    for bucket, findings, fields in (
        ("found_accepted", ["nothing_found", "accepted"], {"payload": money}),
        ("contradicted", ["accepted", "not_accepted"], {}),
        ("proven_unsent", ["not_accepted"], {}),
        ("replayable", ["not_accepted", "inconclusive"], {}),
        ("no_longer_useful", ["nothing_found"], {"expires_at": soon}),
        ("sending", ["nothing_found"], {}),
        ("accepted", ["accepted"], {}),
        ("failed", ["not_accepted"], {}),
        ("closed", ["inconclusive"], {}),
    ):
        expected[intent := team.unknown(channel, **fields)] = bucket
        for finding in findings:
            team.support.find(intent, finding)
        assert gate.standing_evidence(intent).finding == findings[-1]
    for intent, bucket in expected.items():
        actions = {
            "sending": "replay",
            "accepted": "mark_accepted",
            "failed": "mark_failed",
            "closed": "close",
        }
        if bucket in actions:
            team.support.decide(intent, actions[bucket])
    pass_time(minutes=6)
    outages.group()
    incident = Incident.objects.get()
    assert [each.rows for each in buckets.count(incident)] == [1] * len(buckets.Bucket)
    for intent, bucket in expected.items():
        page = team.support.browser.get(f"/?incident={incident.id}&bucket={bucket}")
        assert [row.intent for row in page.context["rows"]] == [intent]
    assert "21.00 GBP" in team.support.browser.get(incident.get_absolute_url()).text


def test_a_note_reaches_every_row_and_the_review_says_who_and_why(team):
    intents = [team.unknown() for _ in range(3)]
    outages.group()
    path = Incident.objects.get().get_absolute_url()
    team.support.browser.post(path, {"note": "Their status page is red."})
    assert "Their status page is red." in team.owner.browser.get(intents[2].get_absolute_url()).text
    assert team.admin.browser.post(path, {"note": "x"}).status_code == 403
    for intent in intents:
        team.support.find(intent, "accepted")
        team.support.decide(intent, "mark_accepted", reason="All in their log.")
    outages.group()
    report = " ".join(team.admin.browser.get(f"{path}review/").text.split())
    for words in (
        "Resolved",
        "3 rows, by support1",
        "All in their log.",
        "Their status page is red.",
    ):
        assert words in report


def test_a_reopened_case_reopens_its_outage_and_only_readers_see_amounts(team):
    intents = [team.unknown(payload={"amount": 7, "currency": "gbp"}) for _ in range(3)]
    for intent in intents:
        outages.group()
        team.support.find(intent, "accepted")
        team.support.decide(intent, "mark_accepted")
    outages.group()
    assert Incident.objects.get().resolved_at
    team.owner.decide(intents[0], "reopen")
    outages.group()
    path = Incident.objects.get(resolved_at=None).get_absolute_url()
    seen = ["7 GBP" in person.browser.get(path).text for person in (team.support, team.auditor)]
    assert seen == [True, False]
