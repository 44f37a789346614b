"""A caller performs the action only on 201, so each 201 under a new claim counts as an effect."""

import pytest

from ledger import history
from ledger.models import Attempt, Intent
from ledger.sending import dispatch, sweep
from reconciliation.models import Incident
from reconciliation.notifications import callbacks
from tests.support.claims import Code
from tests.support.database import pass_time
from tests.support.gate import refused
from tests.support.tabs import Tab, words
from tests.support.team import problem
from tests.support.waiting import together


def test_one_of_many_claims_wins_and_the_rest_get_its_result(team):
    code = Code(team)
    assert team.app.token

    def run(n):
        answer = code.claim(f"c{n}", wait=True)
        if answer.status_code == 201:
            code.report(answer.json()["id"], f"c{n}", "accepted", result={"sid": "SM1"})
        return answer

    answers = together(8, run)
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]
    repeats = [answer for answer in answers if answer.status_code == 200]
    assert [answer.json()["result"]["json"] for answer in repeats] == [{"sid": "SM1"}] * 7
    assert Intent.objects.get().suppressions.count() == 7


def test_lost_replies_to_a_claim_and_an_outcome_make_no_unknown(team):
    code = Code(team)
    intent = code.wins("a")
    assert (code.wins("a"), code.claim("a").json()["provider_key"]) == (intent, intent)
    assert problem(code.report(intent, "b", "accepted")) == (403, "forbidden")
    exact = b'{"claim": "a", "outcome": "accepted", "result": {"paid": 1.10, "n": "\\u0000"}}'
    first = team.app.request("POST", f"/intents/{intent}/outcome", exact)
    assert b'"json":{"paid":1.10,"n":"\\u0000"}' in first.content
    assert code.report(intent, "a", "refused").content == code.claim("a").content == first.content
    [accepted] = [each for each in history.of(Intent.objects.get()) if each.event == "accepted"]
    assert accepted.actor.startswith("token:quotes/")


@pytest.mark.parametrize("result", ["x" * 300_000, "\ud800"], ids=["long", "surrogate"])
def test_a_result_that_cannot_be_kept_still_settles_the_row(team, result):
    code = Code(team)
    answer = code.report(code.wins("a"), "a", "accepted", result=result).json()
    assert (answer["state"], answer["result"]["truncated"], answer["result"]["json"]) == (
        "accepted",
        True,
        None,
    )


def test_a_silent_caller_makes_a_case_and_its_late_report_settles_it(team):
    code = Code(team)
    intent = code.wins("a")
    for _ in range(3):
        pass_time(seconds=20)
        assert (
            team.app.post(f"/intents/{intent}/heartbeat", claim="a").json()["lease_seconds"] == 30
        )
        sweep.sweep()
    pass_time(seconds=31)
    assert problem(team.app.post(f"/intents/{intent}/heartbeat", claim="a")) == (
        409,
        "lease_expired",
    )
    assert code.claim("a").status_code == 202
    refused("UPDATE ledger_attempt SET lease_until = now() + '1 minute'", "not allowed")
    sweep.sweep()
    assert code.claim("b").json()["next_action"] == "do_not_resend"
    assert team.support.row(intent)["case"]["owner"]
    assert code.report(intent, "a", "accepted", result=7).json()["result"]["json"] == 7
    assert team.owner.decide(intent, "reopen").status_code == 201


def test_heartbeats_end_after_a_day(team):
    intent = Code(team, lease="1h").wins("a")
    for _ in range(25):
        pass_time(minutes=57)
        answer = team.app.post(f"/intents/{intent}/heartbeat", claim="a")
    assert answer.json()["lease_seconds"] < 15 * 60


def test_a_permit_goes_to_the_next_claim_and_the_caller_is_told(team, receiver):
    code = Code(team)
    intent = code.wins("a")
    code.report(intent, "a", "unknown", error="TimeoutError")
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    assert dispatch.drain(code.channel.id) == 0
    assert team.app.row(intent)["waits_for_its_caller"]
    assert "waits for its caller" in words(team.support.browser.get(f"/intents/{intent}/"))
    callbacks.record()
    dispatch.drain(receiver.channel.id)
    assert sorted(e.json["type"] for e in receiver.effects) == ["intent.queued", "intent.unknown"]
    assert code.claim("a").status_code == 202
    code.wins("b")
    assert code.report(intent, "b", "refused").json()["state"] == "unknown"
    assert code.claim("c").status_code == 202


def test_two_acceptances_are_a_duplicate(team):
    code = Code(team)
    intent = code.wins("a")
    pass_time(minutes=1)
    sweep.sweep()
    team.owner.find(intent, "nothing_found")
    team.owner.decide(intent, "resend_at_risk")
    code.wins("b")
    for claim in "ba":
        code.report(intent, claim, "accepted")
    assert Incident.objects.get().kind == "duplicate"


def test_a_temporary_refusal_backs_off_and_then_fails(team):
    code = Code(team, max_attempts=2)
    intent = code.wins("a")
    assert code.report(intent, "a", "refused", temporary=True).json()["state"] == "queued"
    assert code.claim("b").status_code == 202
    pass_time(seconds=10)
    code.wins("b")
    assert code.report(intent, "b", "refused", temporary=True).json()["state"] == "failed"
    team.support.retry(intent)
    code.wins("c")


def test_pauses_concurrency_and_twins_hold_callers_too(team):
    code = Code(team, concurrency=2)
    first = code.wins("a", "k1", reference="R")
    assert code.claim("b", "k2", reference="R").json()["state"] == "queued"
    code.wins("c", "k3")
    assert code.claim("d", "k4").json()["state"] == "queued"
    code.report(first, "a", "unknown")
    assert code.claim("b", "k2", reference="R").json()["state"] == "queued"
    assert problem(code.claim("e", "k5", reference="R")) == (409, "twin_unresolved")
    code.wins("d", "k4")
    team.support.post("/channels/sms/pause", reason="Stop.")
    pass_time(minutes=1)
    sweep.sweep()
    assert code.claim("f", "k6").json()["state"] == "queued"
    assert Attempt.objects.count() == 3


def test_a_person_or_the_callers_records_give_the_result(team):
    code = Code(team)
    rows = [code.wins(key, key) for key in "abc"]
    assert problem(team.app.post(f"/intents/{rows[0]}/found")) == (409, "not_in_doubt")
    for row, claim in zip(rows, "abc", strict=True):
        code.report(row, claim, "unknown")
    team.app.post(f"/intents/{rows[0]}/found", result={"sid": 0})
    for row in rows[1:]:
        team.support.find(row, "accepted")
    team.support.decide(rows[1], "mark_accepted", result={"sid": 1})
    Tab(team.support, f"/intents/{rows[2]}/decide/mark_accepted/").submit(
        reason="Seen.", result='{"sid": 2}'
    )
    assert [code.claim("z", key).json()["result"]["json"]["sid"] for key in "abc"] == [0, 1, 2]
    team.owner.decide(rows[0], "reopen")
    assert problem(team.app.post(f"/intents/{rows[0]}/found")) == (409, "proof_required")


def test_a_workers_channel_cannot_be_claimed(team):
    intent = team.unknown(team.channel("sms"))
    body = {"channel": "sms", "payload": {}, "reference": "R", "claim": "a"}
    assert problem(team.app.post("/claims", **body)) == (400, "invalid_request")
    assert problem(team.app.post(f"/intents/{intent}/found")) == (400, "invalid_request")
    assert (
        problem(team.app.post(f"/intents/{intent}/outcome", claim="a", outcome="refused"))[0] == 403
    )
