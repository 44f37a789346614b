import pytest

from ledger.sending import dispatch
from reconciliation.decisions import approvals
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REQUEST
from tests.support.team import problem
from tests.support.waiting import together


def ask(team, who, action="resend_at_risk", criticality="standard"):
    intent = team.unknown(team.channel(criticality=criticality), LOSE_REQUEST)
    who.find(intent, "not_accepted" if action == "mark_failed" else "nothing_found")
    return intent, who.decide(intent, action)


@pytest.mark.parametrize(
    ("criticality", "action", "role", "status"),
    [
        ("low", "resend_at_risk", "owner", "applied"),
        ("low", "resend_at_risk", "support", "awaiting_approval"),
        ("standard", "resend_at_risk", "owner", "applied"),
        ("standard", "resend_at_risk", "support", "awaiting_approval"),
        ("critical", "resend_at_risk", "owner", "awaiting_approval"),
        ("standard", "mark_failed", "support", "applied"),
        ("critical", "mark_failed", "support", "awaiting_approval"),
        ("critical", "mark_failed", "owner", "awaiting_approval"),
    ],
)
def test_policy_by_criticality(team, criticality, action, role, status):
    intent, decision = ask(team, getattr(team, role), action, criticality)
    assert decision.json()["status"] == status
    assert (team.app.state(intent) == "unknown") == (status == "awaiting_approval")


def test_only_a_different_person_who_is_an_owner_approves_and_only_once(team, provider):
    intent, decision = ask(team, team.support)
    for refused in (team.support, team.support2, team.admin):
        assert problem(refused.approve(decision)) == (403, "forbidden")
    assert problem(team.outsider.approve(decision)) == (404, "not_found")
    assert team.owner.token
    answers = together(4, lambda _: team.owner.approve(decision))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["decisions"][0]["approved_by"], len(provider.effects)) == ("owner1", 1)


def test_on_a_critical_channel_support_can_be_an_owners_second_person(team):
    intent, decision = ask(team, team.owner, "mark_failed", "critical")
    assert problem(team.owner.approve(decision)) == (403, "forbidden")
    assert team.support.approve(decision).json()["approved_by"] == "support1"
    assert team.app.state(intent) == "failed"


@pytest.mark.parametrize("ending", ["rejected", "withdrawn", "evidence", "age", "replaced"])
def test_a_request_that_has_ended_cannot_be_approved(team, provider, ending):
    intent, decision = ask(team, team.support)
    assert len(team.owner.get("/decisions?status=awaiting_approval").json()["items"]) == 1
    if ending == "rejected":
        team.owner2.approve(decision, "reject")
    elif ending == "withdrawn":
        assert problem(team.support2.approve(decision, "withdraw")) == (403, "forbidden")
        team.support.approve(decision, "withdraw")
    elif ending == "evidence":
        team.support2.find(intent, "accepted")
    elif ending == "replaced":
        team.support2.decide(intent, "hold")
    else:
        pass_time(hours=24)
        approvals.lapse_old()
    assert problem(team.owner.approve(decision)) == (409, "not_awaiting_approval")
    status = team.app.row(intent)["decisions"][0]["status"]
    assert status == (ending if ending in ("rejected", "withdrawn") else "lapsed")
    dispatch.drain(intent.channel_id)
    assert provider.effects == []


def test_asking_twice_makes_one_request(team):
    intent, decision = ask(team, team.support)
    assert team.support.decide(intent, "resend_at_risk").json()["id"] == decision.json()["id"]
