import pytest

from ledger.sending import dispatch, sweep
from tests.support.database import pass_time
from tests.support.stalls import stall
from tests.support.team import KEYED, problem


def incidents(team):
    return team.owner.get("/incidents").json()["items"]


def test_a_late_acceptance_settles_the_row_and_voids_a_waiting_resend(team, provider, late):
    intent, thaw = late()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    thaw()
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["state"], row["result"]["id"], row["case"]) == ("accepted", "effect-1", None)
    assert (row["attempts"][0]["answered_late"], row["evidence"][-1]["origin"]) == (
        True,
        "late_answer",
    )
    assert (len(provider.requests), incidents(team)) == (1, [])


def test_a_late_acceptance_lapses_a_request_for_approval(team, late):
    intent, thaw = late()
    team.support.find(intent, "nothing_found")
    decision = team.support.decide(intent, "resend_at_risk")
    thaw()
    assert problem(team.owner.approve(decision)) == (409, "not_awaiting_approval")


def test_a_second_acceptance_opens_an_incident_and_the_first_result_stays(team, provider, late):
    intent, thaw = late()
    assert problem(team.app.submit("crm", reference="INV-1")) == (409, "twin_unresolved")
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk", reason="The customer is waiting.")
    dispatch.drain(intent.channel_id)
    thaw()
    [incident] = incidents(team)
    assert (incident["kind"], incident["intent"]) == ("duplicate", str(intent.id))
    assert incident["decision"]["decided_by"] == "owner1"
    assert incident["decision"]["reason"] == "The customer is waiting."
    assert (team.app.row(intent)["result"]["id"], len(provider.effects)) == ("effect-2", 2)


def test_proof_during_an_open_resend_still_finds_the_duplicate(team, late):
    intent, thaw_first = late()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    thaw_second = stall(intent.channel)
    thaw_first()
    assert (team.app.state(intent), incidents(team)) == ("accepted", [])
    thaw_second()
    assert [incident["kind"] for incident in incidents(team)] == ["duplicate"]


def test_an_attempt_left_open_on_a_settled_row_is_ended_by_the_sweep(team, late):
    intent, thaw_first = late()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    stall(intent.channel)
    thaw_first()
    pass_time(seconds=31)
    sweep.sweep()
    row = team.app.row(intent)
    assert (row["state"], row["attempts"][1]["outcome"]) == ("accepted", "unknown")


def test_a_replay_and_its_late_original_are_one_acceptance(team, provider, late):
    provider.honours_keys = True
    intent, thaw = late(guarantee=KEYED)
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "replay")
    dispatch.drain(intent.channel_id)
    thaw()
    assert (len(provider.effects), incidents(team)) == (1, [])


@pytest.mark.parametrize(
    ("action", "retried", "kinds"),
    [
        ("mark_failed", False, ["wrongly_failed"]),
        ("mark_failed", True, ["wrongly_failed"]),
        ("close", False, []),
    ],
)
def test_proof_settles_a_row_from_any_state(team, provider, late, action, retried, kinds):
    intent, thaw = late()
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, action)
    if retried:
        team.support.retry(intent)
    thaw()
    dispatch.drain(intent.channel_id)
    assert (team.app.state(intent), len(provider.requests)) == ("accepted", 1)
    assert [incident["kind"] for incident in incidents(team)] == kinds


def test_a_late_refusal_is_proof_with_no_wait_and_no_second_person(team, provider, late):
    provider.will(422)
    intent, thaw = late(settle_time="1h", criticality="critical")
    thaw()
    assert team.app.state(intent) == "unknown"
    assert team.support.decide(intent, "mark_failed").json()["status"] == "applied"


def test_a_late_refusal_does_not_speak_for_another_attempt(team, provider, late):
    provider.will(422, 500)
    intent, thaw = late()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    dispatch.drain(intent.channel_id)
    thaw()
    assert problem(team.owner.decide(intent, "mark_failed")) == (409, "proof_required")
