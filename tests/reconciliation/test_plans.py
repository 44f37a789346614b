import re

import pytest
from django.db import IntegrityError

from ledger.errors import Forbidden, Invalid
from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation.decisions import deciding
from reconciliation.errors import PlanMovedOn
from reconciliation.models import Decision, Plan, PlanItem, PlanStep
from reconciliation.plans import control, drafting, running
from tests.support.database import pass_time
from tests.support.endpoint import LOSE_REPLY, LOSE_REQUEST
from tests.support.plans import finish, go_on, run_stage, start, unknowns
from tests.support.team import KEYED
from tests.support.waiting import together


def test_only_the_frozen_list_is_acted_on(team, provider):
    listed = unknowns(team, 100, "not_accepted")
    plan = start(team)
    later = unknowns(team, 50, "not_accepted")
    for intent in listed[:10]:
        team.support.decide(intent, "close")
    finish(team, plan)
    assert provider.copies == {str(intent.id): 1 for intent in listed[10:]}
    skipped = plan.items.filter(outcome="skipped")
    assert [item.why_skipped for item in skipped] == [
        "The row changed after the list was frozen."
    ] * 10
    assert {team.app.state(intent) for intent in later} == {"unknown"}
    assert set(plan.decisions.values_list("decided_by", "reviewed_by", "reason")) == {
        ("support1", "owner1", "Outage.")
    }


def test_the_preview_gives_each_row_its_safe_step_or_the_gates_reason(team):
    unknowns(team, 1, "accepted", LOSE_REPLY)
    unknowns(team, 1, "not_accepted")
    unknowns(team, 1, "nothing_found", name="keyed", guarantee=KEYED)
    unknowns(team, 1, "nothing_found")
    unknowns(team, 1, None)
    plan = drafting.draft(Intent.objects.all(), step=None, actor=team.owner.actor)
    items = list(plan.items.order_by("place"))
    assert [item.step for item in items] == ["mark_accepted", "fail_and_retry", "replay", "", ""]
    assert "needs a judgement" in items[3].why_skipped
    assert "Nothing has been checked" in items[4].why_skipped
    assert set(Intent.objects.values_list("state", flat=True)) == {"unknown"}


def test_ten_then_a_hundred_then_the_rest_and_a_double_click_skips_no_trial(team, provider):
    unknowns(team, 115, "not_accepted")
    plan = start(team)
    for expected in (10, 110):
        run_stage(plan)
        assert (plan.status, len(provider.effects)) == ("paused", expected)
        with pytest.raises(PlanMovedOn):
            control.resume(plan, actor=team.support.actor, seen_through=plan.run_through - 100)
        go_on(team, plan)
        with pytest.raises(PlanMovedOn):
            go_on(team, plan)
    run_stage(plan)
    assert (plan.status, set(provider.copies.values()), len(provider.copies)) == ("done", {1}, 115)


def test_a_crash_and_a_second_runner_neither_repeat_nor_lose_a_row(team, provider, monkeypatch):
    unknowns(team, 100, "nothing_found")
    plan = start(team, PlanStep.RESEND_AT_RISK)
    run_stage(plan)
    go_on(team, plan)
    make = deciding.make

    def crash_past_57(intents, choice):
        outcomes = make(intents, choice)
        if Decision.objects.count() >= 57:
            raise SystemExit
        return outcomes

    with monkeypatch.context() as doomed:
        doomed.setattr(deciding, "make", crash_past_57)
        with pytest.raises(SystemExit):
            run_stage(plan)
    together(3, lambda _: running.run(plan.id, seconds=0.5))
    finish(team, plan)
    assert (set(provider.copies.values()), len(provider.copies)) == ({1}, 100)
    assert Decision.objects.count() == 100


def test_errors_pause_it_and_cancel_stops_what_has_not_left(team, provider):
    unknowns(team, 30, "nothing_found")
    plan = start(team, PlanStep.RESEND_AT_RISK)
    provider.will(*[500] * 10)
    run_stage(plan)
    assert (plan.status, "ended unknown or failed" in plan.status_reason) == ("paused", True)
    while not Intent.objects.filter(state="queued").exists():
        plan.refresh_from_db()
        if plan.status == "paused":
            go_on(team, plan)
        running.advance(plan.id)
    sent = len(provider.requests)
    control.cancel(plan, actor=team.support2.actor, reason="It is not better yet.")
    run_stage(plan)
    dispatch.drain(Intent.objects.first().channel_id)
    assert (plan.status, len(provider.requests)) == ("cancelled", sent)


def test_a_paused_plans_open_page_learns_that_a_colleague_went_on(team):
    unknowns(team, 5, "not_accepted")
    plan = start(team, rate=0.1)
    control.pause(plan, actor=team.support2.actor)
    browser = team.support.browser
    [poll] = re.findall(r'hx-get="([^"]*seen=[^"]*)"', browser.get(plan.get_absolute_url()).text)
    assert "HX-Refresh" not in browser.get(poll, headers={"HX-Request": "true"})
    plan.refresh_from_db()
    go_on(team, plan)
    assert "HX-Refresh" in browser.get(poll, headers={"HX-Request": "true"})


def test_the_rate_limit_and_a_pause(team):
    unknowns(team, 5, "not_accepted")
    plan = start(team, rate=0.1)
    assert [running.advance(plan.id) for _ in range(3)] == [1, 0, 0]
    pass_time(seconds=10)
    assert running.advance(plan.id) == 1
    control.pause(plan, actor=team.support2.actor)
    pass_time(seconds=10)
    assert running.advance(plan.id) is None


def test_who_may_approve_and_the_list_cannot_change(team):
    [intent] = unknowns(team, 1, "nothing_found", criticality="critical")
    plan = drafting.draft(
        Intent.objects.all(), step=PlanStep.RESEND_AT_RISK, actor=team.owner.actor
    )
    plan = control.submit(plan, actor=team.owner.actor, reason="Now.", sends_per_second=1)
    assert (plan.status, running.advance(plan.id)) == ("awaiting_approval", None)
    for refused in (team.owner, team.admin, team.outsider):
        with pytest.raises(Forbidden):
            control.approve(plan, actor=refused.actor, reason="Yes.")
    with pytest.raises(IntegrityError, match="frozen"):
        PlanItem.objects.create(plan=plan, intent=intent, version=1, place=2, outcome="waiting")
    with pytest.raises(Invalid):
        drafting.draft(Intent.objects.none(), step=None, actor=team.owner.actor)
    team.support.browser.post(plan.get_absolute_url(), {"answer": "reject", "reason": "No."})
    assert Plan.objects.get().status == "rejected"


def test_each_row_meets_the_gate_again_when_its_turn_comes(team, provider):
    unknowns(team, 2, "nothing_found", guarantee=KEYED)
    plan = start(team)
    pass_time(hours=22)
    finish(team, plan)
    assert {item.why_skipped for item in plan.items.all()} == {
        "The provider may have forgotten this key by now."
    }
    assert provider.effects == []


def test_a_plan_skips_a_row_that_was_held_after_its_approval(team, provider):
    [held] = unknowns(team, 1, "nothing_found", LOSE_REPLY)
    plan = start(team, PlanStep.RESEND_AT_RISK)
    team.owner2.decide(held, "hold")
    finish(team, plan)
    assert "on hold" in PlanItem.objects.get().why_skipped
    assert list(provider.copies.values()) == [1]


def test_a_plan_does_not_retry_what_the_caller_has_submitted_again(team, provider):
    channel = team.channel()
    provider.will(400, 400, 400)
    before, during, never = (team.send(channel, reference=f"Q-{n}") for n in range(3))
    again = team.send(channel, reference=before.reference)
    plan = drafting.draft(Intent.objects.filter(state="failed"), step=None, actor=team.owner.actor)
    assert [item.intent for item in control.waiting(plan).order_by("place")] == [during, never]
    team.send(channel, reference=during.reference)
    finish(team, control.submit(plan, actor=team.owner.actor, reason="Go.", sends_per_second=99))
    assert [provider.copies[str(row.id)] for row in (before, during, never)] == [0, 0, 1]
    warning = team.support.browser.get(f"/intents/{before}/retry/").text
    assert (str(again.id) in warning, "cannot duplicate" in warning) == (True, False)


@pytest.mark.parametrize("by_hand", [False, True])
def test_of_two_failed_twins_only_one_is_sent(team, provider, by_hand):
    provider.will(400, 400)
    first, second = (team.send(team.channel(), reference="Q-1") for _ in range(2))
    if by_hand:
        team.support.retry(first)
        dispatch.drain(first.channel_id)
        assert str(first.id) in team.support.browser.get(f"/intents/{second}/retry/").text
        assert not control.waiting(
            drafting.draft(Intent.objects.all(), step=None, actor=team.owner.actor)
        )
    else:
        finish(team, start(team))
    assert provider.copies == {str((first if by_hand else second).id): 1}


def test_a_row_proven_unsent_is_not_retried_when_its_twin_was_accepted(team, provider):
    channel = team.channel(concurrency=1)
    provider.will(LOSE_REQUEST)
    lost, twin = (team.queue(channel, reference="Q-1") for _ in range(2))
    dispatch.drain(channel.id)
    team.support.find(lost, "not_accepted")
    finish(team, start(team))
    assert (team.app.state(lost), provider.copies) == ("failed", {str(twin.id): 1})
