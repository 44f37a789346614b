"""A caller acts on `failed`. When that word is taken back, so is what was waiting to act on it."""

import pytest
from django.db import transaction

from ledger import transitions
from ledger.models import Intent
from ledger.sending import answers, calls, claims, dispatch, sweep
from reconciliation.evidence import look_ups
from tests.support.claims import Code
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.evidence import withdraw
from tests.support.gate import NOTED, refused
from tests.support.mail import email
from tests.support.team import KEYED, problem
from tests.support.twins import SAME, declined, marked_failed
from tests.support.waiting import eventually, together


def withdraw_proof(team, intent):
    assert withdraw(team.support, intent, intent.evidence.get().id).status_code == 200


def found_accepted(team, intent):
    team.support.find(intent, "accepted")
    assert team.support.decide(intent, "mark_accepted").status_code == 201


def test_a_resubmission_does_not_go_between_the_finding_and_the_decision(team, provider):
    first = marked_failed(team, team.channel(), LOSE_REPLY)
    waiting = team.queue(first.channel, **SAME)
    team.support.find(first, "accepted")
    dispatch.drain(first.channel_id)
    assert (team.app.state(waiting), len(provider.effects)) == ("closed", 1)


@pytest.mark.parametrize("then", ["is found", "is resent"])
def test_a_resubmission_does_not_outlive_withdrawn_proof(team, provider, then):
    first = marked_failed(team, team.channel(), LOSE_REPLY if then == "is found" else LOSE_REQUEST)
    team.queue(first.channel, **SAME)
    withdraw_proof(team, first)
    if then == "is found":
        found_accepted(team, first)
    else:
        team.owner.find(first, "nothing_found")
        team.owner.decide(first, "resend_at_risk")
    dispatch.drain(first.channel_id)
    assert provider.copies == {str(first.id): 1}


def test_a_slow_caller_is_refused_after_withdrawn_proof(team):
    first = marked_failed(team, team.channel(), LOSE_REPLY)
    unbarred = NOTED.format("unknown") + ", settled_at = NULL, in_doubt = true, cleared_through = 0"
    refused(unbarred, "bars new twins")
    withdraw_proof(team, first)
    found_accepted(team, first)
    assert problem(team.app.submit(first.channel, **SAME)) == (409, "twin_retried")


@pytest.mark.parametrize("retried", ["the earlier twin", "the later twin"])
def test_a_waiting_retry_is_cancelled_when_its_failed_twin_was_accepted(team, provider, retried):
    channel = team.channel()
    if retried == "the earlier twin":
        other, arrived = declined(team, channel), marked_failed(team, channel, LOSE_REPLY)
    else:
        arrived, other = marked_failed(team, channel, LOSE_REPLY), declined(team, channel)
    assert team.support.retry(other).status_code == 200
    found_accepted(team, arrived)
    dispatch.drain(channel.id)
    assert provider.copies == {str(arrived.id): 1}


@pytest.mark.parametrize(("answer", "ends"), [(429, "closed"), (LOSE_REQUEST, "unknown")])
def test_a_resubmission_that_was_in_flight_does_not_go_again(team, provider, answer, ends):
    provider.honours_keys = True
    channel = team.channel(guarantee=KEYED, auto_replay=True)
    first = marked_failed(team, channel, LOSE_REPLY)
    second = team.queue(channel, **SAME)
    [claim] = claims.claim(channel.id, worker="test").claims
    found_accepted(team, first)
    provider.will(answer)
    answers.write(channel.id, [answers.Answer.to(claim, calls.make(claim))])
    pass_time(minutes=10)
    look_ups.run_due(channel.id)
    dispatch.drain(channel.id)
    assert (team.app.state(second), provider.copies) == (ends, {str(first.id): 1})


def test_nor_does_one_that_its_caller_performs(team):
    code = Code(team)
    first = code.wins("a", "k1", **SAME)
    code.report(first, "a", "unknown")
    team.support.find(first, "not_accepted")
    team.support.decide(first, "mark_failed")
    second = code.wins("b", "k2", **SAME)
    team.app.post(f"/intents/{first}/found")
    code.report(second, "b", "refused", temporary=True)
    pass_time(minutes=1)
    assert code.claim("c", "k2", **SAME).json()["state"] == "closed"


def test_a_twin_that_names_the_row_still_goes(team, provider):
    first = marked_failed(team, team.channel(), LOSE_REPLY)
    team.queue(first.channel, follows=str(first.id), **SAME)
    found_accepted(team, first)
    dispatch.drain(first.channel_id)
    assert len(provider.effects) == 2


@pytest.mark.parametrize("busy", ["being recorded", "locked"])
def test_a_resubmission_in_an_open_transaction_is_cancelled_too(team, provider, busy):
    first = marked_failed(team, team.channel(), LOSE_REPLY)
    waiting = team.queue(first.channel, **SAME) if busy == "locked" else None
    assert team.support.token
    progress = []

    def hold_it_open():
        with transaction.atomic():
            transitions.lock(waiting.id) if waiting else team.queue(first.channel, **SAME)
            progress.append("open")
            eventually(lambda: "found" in progress)

    def find():
        eventually(lambda: progress)
        found_accepted(team, first)
        progress.append("found")

    together(2, lambda n: (hold_it_open, find)[n]())
    dispatch.drain(first.channel_id)
    assert (Intent.objects.latest("id").state, provider.copies) == ("closed", {str(first.id): 1})


def test_a_caller_cannot_cancel_its_way_past_a_finding(team):
    first = marked_failed(team, team.channel(), LOSE_REPLY)
    team.support.find(first, "accepted")
    answer = team.app.post(f"/intents/{first}/cancel", reason="It failed.")
    assert problem(answer) == (409, "not_cancellable")
    refused(NOTED.format("closed") + ", closed_reason = 'cancelled', bars_twins = false", "bars")
    assert problem(team.app.submit(first.channel, **SAME)) == (409, "twin_retried")


def test_a_replay_does_not_cover_the_twin_that_took_its_place(team, provider):
    provider.honours_keys = True
    first = marked_failed(team, team.channel(guarantee=KEYED, auto_replay=True))
    second = team.send(first.channel, **SAME)
    withdraw_proof(team, first)
    pass_time(minutes=10)
    look_ups.run_due(first.channel_id)
    dispatch.drain(first.channel_id)
    assert provider.copies == {str(second.id): 1}
    assert problem(team.support.decide(first, "replay")) == (409, "replay_not_covered")
    refused(
        f"""INSERT INTO reconciliation_decision (intent_id, version, action, evidence_id, reason,
            decided_by, needs_approval, closed_reason, status, reviewed_by, review_reason,
            replace_to)
        SELECT id, version, 'replay', (SELECT max(id) FROM reconciliation_evidence), 'why',
            'owner1', false, '', 'applied', '', '', '' FROM ledger_intent WHERE id = '{first.id}';
        INSERT INTO ledger_permit (intent_id, route, decision_id, after_attempt, issued_at,
            expires_at)
        SELECT intent_id, 'replay', id, 1, now(), 'infinity' FROM reconciliation_decision
        WHERE action = 'replay'""",
        "does not cover a twin",
    )
    assert team.owner.decide(first, "resend_at_risk").status_code == 201


def test_a_report_that_comes_after_a_reopening_is_proof(team):
    code = Code(team)
    intent = code.wins("a")
    pass_time(minutes=1)
    sweep.sweep()
    found_accepted(team, intent)
    team.owner.decide(intent, "reopen")
    assert code.report(intent, "a", "accepted", result=7).json()["result"]["json"] == 7
    assert team.owner.decide(intent, "reopen").status_code == 201
    assert code.report(intent, "a", "accepted", result=7).json()["state"] == "unknown"


def test_a_mail_servers_answer_after_a_reopening_is_final(team, mail_server):
    channel = team.channel(provider="smtp", settings=mail_server.settings)
    intent = team.queue(channel, email())
    [claim] = claims.claim(channel.id, worker="test").claims
    answer = answers.Answer.to(claim, calls.make(claim))
    pass_time(minutes=10)
    sweep.sweep()
    found_accepted(team, intent)
    team.owner.decide(intent, "reopen")
    answers.write(channel.id, [answer])
    assert team.app.state(intent) == "accepted"
    assert problem(team.owner.decide(intent, "reopen")) == (409, "not_reopenable")


def test_a_duplicate_is_noticed_after_the_failure_was_taken_back(team, provider):
    intent = team.unknown(reference="INV-1")
    wrong = team.support.find(intent, "not_accepted").json()["id"]
    team.support.decide(intent, "mark_failed")
    team.send(intent.channel, reference="INV-1")
    team.support.post(f"/intents/{intent}/evidence/{wrong}/withdraw", reason="The wrong log.")
    team.support.find(intent, "accepted")
    team.support.decide(intent, "mark_accepted")
    assert len(provider.effects) == 2
    assert [incident.kind for incident in intent.incidents.all()] == ["duplicate"]
