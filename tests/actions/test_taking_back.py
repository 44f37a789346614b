"""A mistake is taken back by adding to the record."""

import json

import pytest

from console.audit import verifying
from ledger.models import Intent
from ledger.sending import claims, dispatch
from reconciliation.evidence import look_ups
from reconciliation.imports import uploads
from reconciliation.incidents import outages, report
from reconciliation.models import Incident, Plan
from reconciliation.plans import drafting
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import imported, withdraw
from tests.support.gate import DECIDED, refused
from tests.support.mail import email
from tests.support.plans import finish, start
from tests.support.server import Reply
from tests.support.tabs import Tab, words
from tests.support.team import KEYED, problem

WRONG, RIGHT = {"columns": {"status": 1}}, {"columns": {"status": 2}}


@pytest.fixture
def export(team):
    channel = team.channel()
    fates = [(LOSE_REPLY, "accepted")] * 6 + [(LOSE_REQUEST, "rejected")] * 4
    lines = [f"{team.unknown(channel, step).id},200,{word}" for step, word in fates]
    outages.group()
    return channel, "\n".join(["Intent,Status,Processing result", *lines])


def each_arrived_once(provider):
    return provider.copies == {str(intent.id): 1 for intent in Intent.objects.all()}


def test_no_plan_acts_on_a_contradiction_until_the_wrong_import_is_withdrawn(
    team, provider, export
):
    wrong = imported(team, *export, **WRONG)
    imported(team, *export, **RIGHT)
    counts = {
        each.bucket: each.rows
        for each in report.progress(Incident.objects.get()).buckets
        if each.rows
    }
    assert counts == {"found_accepted": 6, "contradicted": 4}
    disputed = Intent.objects.latest("id")
    assert problem(team.support.decide(disputed, "mark_failed"))[1] == "proof_required"
    finish(team, start(team))
    assert Intent.objects.filter(state="unknown").count() == 4

    tab = Tab(team.support, wrong.get_absolute_url())
    assert tab.submit(reason="The wrong column.").status_code == 302
    # The six that were accepted have the second import to stand on.
    assert Intent.objects.filter(state="unknown").count() == 4
    finish(team, start(team))
    assert each_arrived_once(provider)
    assert "Withdrawn by support1" in words(team.owner.browser.get(wrong.get_absolute_url()))
    assert "No longer counts Withdrawn by support1" in words(
        team.owner.browser.get(disputed.get_absolute_url())
    )
    assert verifying.verify(by="test").problem == ""


def test_an_owner_withdraws_an_import_that_a_plan_has_acted_on(team, provider, export):
    wrong = imported(team, *export, **WRONG)
    finish(team, start(team))
    assert Tab(team.support, wrong.get_absolute_url()).submit(reason="Wrong.").status_code == 403
    assert not wrong.evidence.exclude(withdrawal=None)
    Tab(team.owner, wrong.get_absolute_url()).submit(reason="The wrong column.")
    assert Intent.objects.filter(state="unknown", case__closed_at=None).count() == 10
    imported(team, *export, **RIGHT)
    finish(team, start(team))
    assert each_arrived_once(provider)


def test_the_same_file_again_is_warned_of_and_voids_no_plan(team, provider, export):
    imported(team, *export, **RIGHT)
    plan = start(team)
    (
        again := uploads.receive(export[0], "b.csv", export[1].encode(), actor=team.owner.actor)
    ).save()
    assert "This very file is already recorded" in words(
        team.owner.browser.get(again.get_absolute_url())
    )
    imported(team, *export, **RIGHT)
    finish(team, plan)
    assert (
        Plan.objects.get().items.filter(outcome="done").count(),
        each_arrived_once(provider),
    ) == (10, True)


@pytest.mark.parametrize("is_retried", [False, True])
def test_withdrawn_proof_puts_a_failed_row_back_in_doubt(team, provider, is_retried):
    intent = team.unknown()
    step = team.support.find(intent, "not_accepted").json()["id"]
    team.support.decide(intent, "mark_failed")
    if is_retried:
        team.support.retry(intent)
    assert withdraw(team.support2, intent, step).json()["withdrawn"] is True
    assert withdraw(team.owner, intent, step).json()["withdrawal"]["withdrawn_by"] == "support2"
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["state"], row["next_action"], len(provider.effects)) == (
        "unknown",
        "do_not_resend",
        1,
    )
    assert row["case"]["owner"]
    assert problem(team.support.decide(intent, "mark_failed"))[1] == "reconciliation_required"
    refused(DECIDED.format("mark_failed", "support1", "false", ""), "still counts")
    refused("DELETE FROM reconciliation_withdrawal", "not allowed")


def test_proof_is_not_withdrawn_from_under_an_open_call(team):
    intent = team.unknown()
    step = team.support.find(intent, "not_accepted").json()["id"]
    team.support.decide(intent, "mark_failed")
    team.support.retry(intent)
    claims.claim(intent.channel_id, worker="test")
    assert problem(withdraw(team.support, intent, step)) == (409, "too_early")
    assert team.support.row(intent)["evidence"][0]["withdrawn"] is False


def test_a_withdrawal_stops_a_request_and_a_waiting_resend(team, provider):
    intent = team.unknown()
    for person in (team.support, team.owner):
        step = person.find(intent, "nothing_found").json()["id"]
        person.decide(intent, "resend_at_risk")
        Tab(person, f"/intents/{intent}/evidence/{step}/withdraw/").submit(reason="Wrong account.")
        dispatch.drain(intent.channel_id)
    row = team.support.row(intent)
    assert (row["state"], row["decisions"][0]["status"], len(provider.effects)) == (
        "unknown",
        "lapsed",
        1,
    )


def test_an_owner_reopens_a_success_that_was_none(team, provider):
    provider.will(Reply(200, {"verdict": "declined"}))
    intent = team.send(team.channel(guarantee=KEYED, auto_replay=True))
    assert problem(team.support.decide(intent, "reopen")) == (403, "forbidden")
    assert (
        Tab(team.owner, f"/intents/{intent}/decide/reopen/").submit(reason="Declined.").status_code
        == 302
    )
    pass_time(minutes=10)
    look_ups.run_due(intent.channel_id)
    assert team.app.state(intent) == "unknown"
    plan = drafting.draft(Intent.objects.all(), step=None, actor=team.owner.actor)
    assert "contradicted" in plan.items.get().why_skipped
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    team.support.retry(intent)
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["result"]["id"], len(provider.effects)) == ("effect-1", 1)
    replies = [attempt["reply"] for attempt in row["attempts"]]
    assert (json.loads(replies[0]), replies[1]) == ({"verdict": "declined"}, row["result"]["reply"])
    assert not Incident.objects.exists()


def test_the_providers_own_word_is_not_taken_back(team, provider, mail_server):
    mail = team.send(team.channel("mail", provider="smtp", settings=mail_server.settings), email())
    assert problem(team.owner.decide(mail, "reopen")) == (409, "not_reopenable")
    settings = {"url": provider.url, "status_url": f"{provider.url}/status/{{key}}"}
    found = team.unknown(team.channel(settings=settings))
    [step] = team.owner.post(f"/intents/{found}/look-up").json()["evidence"]
    assert problem(withdraw(team.owner, found, step["id"])) == (409, "not_withdrawable")
    assert problem(team.owner.decide(found, "reopen")) == (409, "not_reopenable")
    assert problem(withdraw(team.owner, mail, step["id"])) == (404, "not_found")
