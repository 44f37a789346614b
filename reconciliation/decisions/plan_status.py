"""Moving a plan from one status to another, with its history."""

from ledger.actors import Actor
from ledger.models import Event, History
from ledger.workers import wakeups
from reconciliation.models import Plan, PlanItem

# The trial's first ten, its next hundred, and then the rest.
STAGES = (10, 110, 2**31 - 1)


def change(plan: Plan, status: str, actor: Actor, reason: str, verb: str) -> Plan:
    """The caller holds the plan's lock."""
    plan.status, plan.status_reason = status, reason
    if status == Plan.Status.RUNNING:
        plan.run_through = plan.run_through or STAGES[0]
        wakeups.job_after_commit("reconciliation.run_plan", plan.id)
    plan.save()
    if plan.has_ended:
        why = "The preview was discarded." if plan.is_discarded else f"The plan was {status}."
        left = plan.items.filter(outcome=PlanItem.Outcome.WAITING)
        left.update(outcome=PlanItem.Outcome.SKIPPED, why_skipped=why)
    detail = {"plan": plan.id, "verb": verb, "incident": plan.incident_id, "list": plan.list_sha256}
    History.objects.create(
        service_id=plan.service_id,
        event=Event.PLAN,
        actor=actor.name,
        reason=reason,
        detail=detail | actor.credential,
    )
    return plan
