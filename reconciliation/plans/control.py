"""What people do to a plan: submit, discard, approve, pause, go on and cancel."""

from django.db import transaction
from django.db.models import QuerySet

from ledger import history, permits, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid
from ledger.models import Attempt, Channel, Intent
from ledger.states import ClosedReason, State
from reconciliation import inbox, models
from reconciliation.decisions import approvals, deciding
from reconciliation.decisions.plan_status import STAGES, change
from reconciliation.errors import PlanMovedOn
from reconciliation.models import SENDING_STEPS, Plan, PlanItem

Status = Plan.Status
MAX_SENDS_PER_SECOND = 1000


@transaction.atomic
def submit(
    plan: Plan, *, actor: Actor, reason: str, sends_per_second: float, closed_reason: str = ""
) -> Plan:
    """An owner's own plan starts at once, unless one of its rows takes two people."""
    plan = _lock(plan, actor, Status.DRAFT)
    if actor.name != plan.created_by:
        raise Forbidden("Only the person who made this preview can submit it.")
    if not plan.items.filter(outcome=PlanItem.Outcome.WAITING).exists():
        raise Invalid("Every row is skipped, so there is nothing to do.")
    if not 0.01 <= sends_per_second <= MAX_SENDS_PER_SECOND:
        raise Invalid.about("sends_per_second", f"must be from 0.01 to {MAX_SENDS_PER_SECOND}")
    if closed_reason and closed_reason not in deciding.CLOSED_REASONS:
        raise Invalid.about("closed_reason", f"must be {' or '.join(deciding.CLOSED_REASONS)}")
    plan.closed_reason = closed_reason or ClosedReason.ABANDONED
    plan.reason, plan.sends_per_second = history.validate_text(reason), sends_per_second
    plan.credential = actor.credential
    change(plan, Status.AWAITING_APPROVAL, actor, plan.reason, "submitted")
    if not plan.needs_second_person:
        return approvals.end_wait(plan, models.Status.APPLIED, actor=actor, reason=plan.reason)
    approvals.ask(plan)
    return plan


@transaction.atomic
def discard(plan: Plan, *, actor: Actor) -> Plan:
    """A preview has touched no row, so dropping it takes no reason."""
    plan = _lock(plan, actor, Status.DRAFT)
    if actor.name != plan.created_by:
        raise Forbidden("Only the person who made this preview can discard it.")
    return change(plan, Status.CANCELLED, actor, "", "discarded")


@transaction.atomic
def approve(plan: Plan, *, actor: Actor, reason: str) -> Plan:
    """Each row is checked again when the plan reaches it."""
    plan = approvals.lock_to_approve(plan, actor)
    return approvals.end_wait(
        plan, models.Status.APPLIED, actor=actor, reason=history.validate_text(reason)
    )


@transaction.atomic
def pause(plan: Plan, *, actor: Actor) -> Plan:
    plan = _lock(plan, actor, Status.RUNNING)
    return change(plan, Status.PAUSED, actor, f"Paused by {actor.name}.", "paused")


@transaction.atomic
def resume(plan: Plan, *, actor: Actor, seen_through: int) -> Plan:
    """`seen_through` is the stage that the person saw, so that a second click skips no trial."""
    plan = _lock(plan, actor, Status.PAUSED)
    if seen_through != plan.run_through:
        raise PlanMovedOn("Someone has continued this plan since you looked.")
    if not waiting(plan).filter(place__lte=plan.run_through).exists():
        plan.run_through = next(stage for stage in STAGES if stage > plan.run_through)
    plan.errors_seen = errors(plan)
    return change(plan, Status.RUNNING, actor, "", "continued")


@transaction.atomic
def cancel(plan: Plan, *, actor: Actor, reason: str) -> Plan:
    """Rows not yet reached are left alone, and its unused permits are revoked."""
    plan = _lock(plan, actor, Status.DRAFT, Status.AWAITING_APPROVAL, Status.RUNNING, Status.PAUSED)
    reason = history.validate_text(reason)
    inbox.no_longer_asked(plan)
    own = plan.decisions.values("id")
    queued = sent(plan).filter(state=State.QUEUED, in_doubt=True).values_list("id", flat=True)
    for intent in transitions.lock_all(list(queued)):
        if intent.permits.filter(decision_id__in=own, used_at=None, revoked_at=None).exists():
            permits.revoke(intent, actor=actor, reason=reason)
    return change(plan, Status.CANCELLED, actor, reason, "cancelled")


def waiting(plan: Plan) -> QuerySet[PlanItem]:
    return plan.items.filter(outcome=PlanItem.Outcome.WAITING)


def outstanding(plan: Plan) -> int:
    """How many of those that it sent have no outcome yet. Each half has an index of its own."""
    rows, calling = sent(plan).values("id"), Attempt.objects.filter(ended_at=None).values("intent")
    in_flight = rows.filter(state=State.IN_FLIGHT, id__in=calling)
    return rows.filter(state=State.QUEUED).union(in_flight).count()


def sent(plan: Plan) -> QuerySet[Intent]:
    """The rows that the plan has queued to go again."""
    done = plan.items.filter(outcome=PlanItem.Outcome.DONE, step__in=SENDING_STEPS)
    # With the channels named, the few rows in one state can be found without reading the rest.
    channels = list(Channel.objects.filter(service=plan.service_id).values_list("id", flat=True))
    return Intent.objects.filter(id__in=done.values("intent"), channel__in=channels)


def errors(plan: Plan) -> int:
    return sent(plan).filter(state__in=[State.UNKNOWN, State.FAILED]).count()


def _lock(plan: Plan, actor: Actor, *expected: Plan.Status) -> Plan:
    roles.require_member(actor, plan.service_id)
    plan = Plan.objects.select_for_update(no_key=True).get(id=plan.id)
    if plan.status not in expected:
        raise PlanMovedOn(f"The plan is already {plan.status_in_words.lower()}.")
    return plan
