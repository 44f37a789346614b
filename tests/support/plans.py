"""Making unknown rows, and taking a plan for them through its stages."""

from ledger.models import Intent
from ledger.sending import dispatch
from reconciliation.evidence import findings
from reconciliation.models import Finding
from reconciliation.plans import control, drafting, running
from tests.support.endpoint import LOSE_REQUEST


def unknowns(team, count, finding, step=LOSE_REQUEST, **spec):
    channel = team.channel(**spec)
    team.provider.will(*[step] * count)
    intents = [team.queue(channel) for _ in range(count)]
    dispatch.drain(channel.id)
    for intent in intents if finding else ():
        findings.record(
            intent, actor=team.support.actor, finding=Finding(finding), source="Log", note=""
        )
    return intents


def start(team, step=None, rate=1000):
    plan = drafting.draft(Intent.objects.all(), step=step, actor=team.support.actor)
    control.submit(plan, actor=team.support.actor, reason="Outage.", sends_per_second=rate)
    return control.approve(plan, actor=team.owner.actor, reason="Agreed.")


def run_stage(plan):
    while running.advance(plan.id) is not None:
        for channel_id in set(Intent.objects.values_list("channel", flat=True)):
            dispatch.drain(channel_id)
    plan.refresh_from_db()


def go_on(team, plan):
    control.resume(plan, actor=team.support.actor, seen_through=plan.run_through)


def finish(team, plan):
    while run_stage(plan) or plan.status == "paused":
        go_on(team, plan)
