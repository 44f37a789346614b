import re
from datetime import timedelta

import pytest
from django.utils.html import strip_tags

from ledger import db
from ledger.models import Intent
from reconciliation import tallies, tasks
from reconciliation.incidents import outages, report
from reconciliation.models import Incident, KeptTally
from reconciliation.plans import control, drafting, running
from reconciliation.standing.known import Standing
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
    assert sizes() == [("crm", "no_answer", 7)]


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
        cited = "accepted" if "accepted" in findings else findings[-1]
        assert Standing(intent).evidence.finding == cited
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
    counts = {each.bucket: each.rows for each in report.progress(incident).buckets if each.rows}
    assert counts == dict.fromkeys(expected.values(), 1)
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


@pytest.fixture
def large(team, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_COUNTED_INLINE", 3)
    intents = [team.unknown(payload={"amount": 7, "currency": "gbp"}) for _ in range(3)]
    intents += [team.unknown(amount={"value": "2.50", "currency": "eur"})]
    outages.group()
    return intents


def unknown_on(person, path=""):
    page = person.browser.get(Incident.objects.get().get_absolute_url() + path)
    return page.context["report"].unknown, "Count them now" in page.text


def accept(team, intent):
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")


def test_a_kept_tally_shows_each_reader_what_a_fresh_count_would(team, large):
    accept(team, large[0])
    drafting.draft(Intent.objects.filter(state="unknown"), step=None, actor=team.owner.actor)
    tasks.count_outages()
    path = Incident.objects.get().get_absolute_url()
    for person in (team.support, team.auditor):
        kept, fresh = (person.browser.get(path + query).text for query in ("", "?afresh"))
        kept, notices = re.subn(r"This outage is large.*?Count them now", "", kept, flags=re.S)
        assert notices == 1
        assert strip_tags(kept).split() == strip_tags(fresh).split()
        assert "€2.50" in kept
        assert ("14 GBP" in kept) == (person is team.support)


def grow(team):
    team.unknown()
    outages.group()


def test_a_large_outage_says_when_its_figures_are_not_fresh(team, large):
    assert unknown_on(team.support) == (4, False)
    tasks.count_outages()
    grow(team)
    assert unknown_on(team.support) == (4, True)
    assert unknown_on(team.support, "?afresh") == unknown_on(team.support, "review/") == (5, False)
    tasks.count_outages()
    grow(team)
    assert unknown_on(team.support) == (5, True)
    pass_time(seconds=61)
    assert unknown_on(team.support) == (6, False)


def test_everyone_sees_at_once_what_a_person_did_to_a_large_outage(team, large):
    def finish_a_plan():
        rows = Intent.objects.filter(state="unknown")
        plan = drafting.draft(rows, step=None, actor=team.owner.actor)
        control.change(plan, plan.Status.DONE, running.RUNNER, "", "finished")

    for act, unknown in (
        (lambda: team.support.find(large[0], "accepted"), 4),
        (lambda: team.support.decide(large[0], "mark_accepted"), 3),
        (finish_a_plan, 3),
    ):
        tasks.count_outages()
        assert unknown_on(team.owner)[1]
        act()
        assert unknown_on(team.support) == unknown_on(team.owner) == (unknown, False)


def test_what_a_person_did_while_a_large_outage_was_counted_is_not_hidden(team, large, monkeypatch):
    progress = report.progress

    def overtaken(incident):
        counted = progress(incident)
        accept(team, large[0])
        return counted

    with monkeypatch.context() as patch:
        patch.setattr(report, "progress", overtaken)
        tasks.count_outages()
    assert unknown_on(team.support) == (3, False)


def test_a_resolved_outage_is_counted_afresh_and_its_tally_is_dropped(team, large):
    tasks.count_outages()
    for intent in large:
        accept(team, intent)
    outages.group()
    assert unknown_on(team.support) == (0, False)
    pass_time(seconds=61)
    tasks.count_outages()
    assert not KeptTally.objects.exists()


def test_a_small_outage_is_always_counted_afresh(team):
    intents = [team.unknown() for _ in range(3)]
    outages.group()
    tasks.count_outages()
    accept(team, intents[0])
    assert unknown_on(team.support) == (2, False)
