from datetime import timedelta

import pytest

from ledger import db
from ledger.sending import dispatch, sweep
from reconciliation.models import Incident
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.team import KEYED, problem
from tests.support.waiting import together


@pytest.mark.parametrize(
    "action", ["mark_accepted", "mark_failed", "replay", "resend_at_risk", "close"]
)
def test_nothing_is_decided_without_evidence(team, action):
    intent = team.unknown(team.channel(guarantee=KEYED))
    assert problem(team.owner.decide(intent, action)) == (409, "reconciliation_required")
    assert intent.history.get(event="decision_refused").actor == "owner1"


def test_an_unknown_row_is_never_retried_and_the_refusal_is_recorded(team, provider):
    intent = team.unknown()
    team.support.find(intent, "not_accepted")
    assert problem(team.support.retry(intent)) == (409, "reconciliation_required")
    refusal = intent.history.get(event="retry_refused")
    assert (refusal.actor, refusal.reason) == ("support1", "Now.")
    dispatch.drain(intent.channel_id)
    assert len(provider.requests) == 1


def test_evidence_changes_no_state_and_a_decision_cites_it(team, provider):
    intent = team.unknown()
    evidence = team.support.find(intent, "accepted")
    assert (evidence.status_code, team.app.state(intent)) == (201, "unknown")
    response = team.support.decide(intent, "mark_accepted")
    assert response.status_code == 201
    expected = {"status": "applied", "decided_by": "support1", "approved_by": None}
    assert expected.items() <= response.json().items()
    assert response.json()["evidence"] == evidence.json()["id"]
    row = team.app.row(intent)
    assert (row["state"], row["case"], len(provider.effects)) == ("accepted", None, 1)


@pytest.mark.parametrize(
    ("findings", "action"),
    [
        (["nothing_found"], "mark_failed"),
        (["inconclusive"], "mark_failed"),
        (["not_accepted", "accepted"], "mark_failed"),
        (["not_accepted", "inconclusive"], "mark_failed"),
        (["nothing_found"], "mark_accepted"),
        (["accepted"], "resend_at_risk"),
    ],
)
def test_a_decision_needs_its_finding(team, findings, action):
    intent = team.unknown()
    for finding in findings:
        team.owner.find(intent, finding)
    assert problem(team.owner.decide(intent, action)) == (409, "proof_required")


def test_the_proof_route_waits_out_the_settle_time(team, provider):
    channel = team.channel(settle_time="5m")
    intent = team.unknown(channel, LOSE_REQUEST)
    pass_time(minutes=4)
    assert problem(team.support.find(intent, "not_accepted")) == (409, "too_early")
    pass_time(minutes=1)
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    assert team.app.state(intent) == "failed"
    team.support.retry(intent)
    dispatch.drain(channel.id)
    assert (team.app.state(intent), len(provider.effects)) == ("accepted", 1)
    assert not Incident.objects.exists()


def test_the_replay_route_makes_no_second_effect(team, provider):
    provider.honours_keys = True
    intent = team.unknown(team.channel(guarantee=KEYED))
    team.support.find(intent, "nothing_found")
    assert team.support.decide(intent, "replay").json()["status"] == "applied"
    assert team.app.state(intent) == "queued"
    assert problem(team.app.post(f"/intents/{intent}/cancel", reason="x")) == (
        409,
        "not_cancellable",
    )
    dispatch.drain(intent.channel_id)
    assert team.app.row(intent)["result"]["id"] == "effect-1"
    assert (len(provider.requests), len(provider.effects)) == (2, 1)


def test_replay_is_covered_for_the_retention_less_a_tenth_and_the_lease(team):
    intent = team.unknown(team.channel(guarantee=KEYED, lease="10m"))
    team.support.find(intent, "nothing_found")
    pass_time(hours=21, minutes=25)
    assert team.support.decide(intent, "replay").status_code == 201
    team.support.decide(intent, "hold")
    pass_time(minutes=2)
    assert problem(team.support.decide(intent, "replay")) == (409, "replay_not_covered")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {}),
        ({}, {"guarantee": KEYED}),
        ({"guarantee": KEYED}, {}),
        ({"guarantee": {**KEYED, "key_retention": "1h"}}, {"guarantee": KEYED}),
        ({"guarantee": KEYED}, {"guarantee": {**KEYED, "key_header": "X-Key"}}),
        ({"guarantee": KEYED}, {"guarantee": KEYED, "settings": {"url": "http://127.0.0.1:1/"}}),
    ],
)
def test_new_configuration_never_extends_cover(team, before, after):
    intent = team.unknown(team.channel(**before))
    team.channel(**after)
    pass_time(hours=1)
    team.support.find(intent, "nothing_found")
    assert problem(team.support.decide(intent, "replay")) == (409, "replay_not_covered")


@pytest.mark.parametrize("change", ["time", "account"])
def test_the_claim_checks_a_replay_again(team, provider, monkeypatch, change):
    monkeypatch.setenv("CRM_KEY", "account-one")
    settings = {"url": provider.url, "secret_headers": {"Authorization": "CRM_KEY"}}
    intent = team.unknown(team.channel(guarantee=KEYED, settings=settings))
    pass_time(hours=21, minutes=34)
    team.support.find(intent, "nothing_found")
    assert team.support.decide(intent, "replay").status_code == 201
    if change == "time":
        pass_time(minutes=2)
    else:
        monkeypatch.setenv("CRM_KEY", "account-two")
    dispatch.drain(intent.channel_id)
    assert (team.app.state(intent), len(provider.requests)) == ("unknown", 1)


def test_a_replay_waits_out_the_settle_time_unless_concurrent_requests_are_safe(team, provider):
    channel = team.channel(guarantee={**KEYED, "concurrent_safe": False}, settle_time="5m")
    intent = team.unknown(channel)
    team.support.find(intent, "nothing_found")
    team.support.decide(intent, "replay")
    assert problem(team.support.retry(intent)) == (409, "not_retryable")
    dispatch.drain(channel.id)
    assert len(provider.requests) == 1
    pass_time(minutes=5)
    dispatch.drain(channel.id)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("answer", [429, 401, LOSE_REPLY])
def test_doubt_sticks_and_a_decision_allows_one_attempt(team, provider, answer):
    intent = team.unknown(team.channel(retry_delay="0s"))
    case = team.app.row(intent)["case"]
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    provider.will(answer)
    dispatch.drain(intent.channel_id)
    row = team.app.row(intent)
    assert (row["state"], row["case"], len(provider.requests)) == ("unknown", case, 2)
    assert problem(team.owner.decide(intent, "resend_at_risk")) == (409, "reconciliation_required")


@pytest.mark.parametrize("cause", ["evidence", "age", "hold", "expiry"])
def test_a_permit_lapses(team, provider, cause):
    intent = team.unknown(expires_at=(db.now() + timedelta(hours=2)).isoformat())
    pass_time(minutes=90 if cause == "expiry" else 0)
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    if cause == "evidence":
        team.support.find(intent, "inconclusive")
    elif cause == "hold":
        team.support.decide(intent, "hold")
    else:
        pass_time(minutes=31 if cause == "expiry" else 61)
        sweep.sweep()
    assert team.app.state(intent) == "unknown"
    dispatch.drain(intent.channel_id)
    assert len(provider.requests) == 1


def test_new_evidence_makes_a_version_stale_and_assignment_does_not(team):
    intent = team.unknown()
    team.support.find(intent, "accepted")
    stale = team.app.row(intent)["version"]
    team.support2.find(intent, "accepted")
    assert problem(team.support.decide(intent, "mark_accepted", version=stale)) == (
        409,
        "stale_version",
    )
    team.support.request("PATCH", f"/intents/{intent}/case", {"owner": "support2", "reason": "x"})
    assert team.support.decide(intent, "mark_accepted", version=stale + 1).status_code == 201


def test_people_deciding_at_once_make_one_resend(team, provider):
    intent = team.unknown(step=LOSE_REQUEST)
    team.owner.find(intent, "nothing_found")
    version = team.app.row(intent)["version"]
    answers = together(6, lambda _: team.owner.decide(intent, "resend_at_risk", version=version))
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 5
    dispatch.drain(intent.channel_id)
    assert len(provider.effects) == 1


def test_close_keeps_the_doubt_and_hold_keeps_the_deadline(team):
    intent = team.unknown()
    due_at = team.app.row(intent)["case"]["due_at"]
    assert team.support.decide(intent, "hold").status_code == 201
    case = team.app.row(intent)["case"]
    assert (case["due_at"], bool(case["held_until"])) == (due_at, True)
    team.support.find(intent, "inconclusive")
    team.support.decide(intent, "close", closed_reason="handled_another_way")
    row = team.app.row(intent)
    assert (row["state"], row["closed_reason"], row["in_doubt"]) == (
        "closed",
        "handled_another_way",
        True,
    )


def test_an_owner_reopens_a_declared_acceptance(team):
    declared = team.unknown()
    team.support.find(declared, "accepted")
    team.support.decide(declared, "mark_accepted")
    assert problem(team.support.decide(declared, "reopen")) == (403, "forbidden")
    team.owner.decide(declared, "reopen")
    row = team.app.row(declared)
    assert (row["state"], row["result"], len(row["decisions"])) == ("unknown", None, 2)
    assert row["case"]["owner"]
    assert problem(team.owner.decide(declared, "mark_accepted")) == (409, "reconciliation_required")


def test_callers_and_admins_cannot_reconcile(team):
    intent = team.unknown()
    for route in ("retry", "evidence", "decisions", "escalate"):
        assert problem(team.app.post(f"/intents/{intent}/{route}")) == (403, "forbidden")
    assert problem(team.admin.find(intent, "accepted")) == (403, "forbidden")
    assert problem(team.admin.decide(intent, "hold")) == (403, "forbidden")
    assert problem(team.outsider.find(intent, "accepted")) == (404, "not_found")


@pytest.mark.parametrize("already_retried", [False, True])
def test_a_finding_of_accepted_stops_the_retry_of_a_row_marked_failed(
    team, provider, already_retried
):
    intent = team.unknown()
    team.support.find(intent, "not_accepted")
    team.support.decide(intent, "mark_failed")
    if already_retried:
        team.support.retry(intent)
    team.support2.find(intent, "accepted")
    assert problem(team.support.retry(intent)) == (409, "proof_required")
    dispatch.drain(intent.channel_id)
    assert (team.app.state(intent), len(provider.effects)) == ("failed", 1)
    team.support2.decide(intent, "mark_accepted")
    assert Incident.objects.get().kind == "wrongly_failed"
