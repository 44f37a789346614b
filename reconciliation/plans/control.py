"""What people do to a plan: submit, discard, approve, reject, pause, go on and cancel."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from ledger import db, history, permits, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid
from ledger.models import Channel, Event, History, Intent
from ledger.states import ClosedReason, State
from ledger.workers import wakeups
from reconciliation import inbox
from reconciliation.decisions import approvals, deciding
from reconciliation.errors import PlanMovedOn
from reconciliation.models import SENDING_STEPS, Plan, PlanItem

Status = Plan.Status
# The trial's first ten, its next hundred, and then the rest.
STAGES = (10, 110, 2**31 - 1)
LIFETIME = timedelta(hours=24)
MAX_SENDS_PER_SECOND = 1000

_runners = wakeups.Publisher("reconciliation.run_plan")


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
    plan.reason, plan.sends_per_second = history.words(reason), sends_per_second
    plan.credential = actor.credential
    change(plan, Status.AWAITING_APPROVAL, actor, plan.reason, "submitted")
    if plan.needs_second_person:
        approvals.ask_about_plan(plan)
    return plan if plan.needs_second_person else _start(plan, actor, plan.reason)


@transaction.atomic
def discard(plan: Plan, *, actor: Actor) -> Plan:
    """A preview has touched no row, so dropping it takes no reason."""
    plan = _lock(plan, actor, Status.DRAFT)
    if actor.name != plan.created_by:
        raise Forbidden("Only the person who made this preview can discard it.")
    _skip_the_rest(plan, "The preview was discarded.")
    return change(plan, Status.CANCELLED, actor, "", "discarded")


@transaction.atomic
def approve(plan: Plan, *, actor: Actor, reason: str) -> Plan:
    plan.refresh_from_db()
    approvals.require_reviewer(
        actor, service_id=plan.service_id, requested_by=plan.created_by, credential=plan.credential
    )
    plan = _lock(plan, actor, Status.AWAITING_APPROVAL)
    if plan.created_at + LIFETIME <= db.now():
        raise PlanMovedOn("This list is more than a day old. Cancel it and make a new plan.")
    return _start(plan, actor, history.words(reason))


@transaction.atomic
def reject(plan: Plan, *, actor: Actor, reason: str) -> Plan:
    approvals.require_reviewer(actor, service_id=plan.service_id, requested_by=plan.created_by)
    plan = _lock(plan, actor, Status.AWAITING_APPROVAL)
    _skip_the_rest(plan, "The plan was rejected.")
    return change(plan, Status.REJECTED, actor, history.words(reason), "rejected")


@transaction.atomic
def pause(plan: Plan, *, actor: Actor) -> Plan:
    plan = _lock(plan, actor, Status.RUNNING)
    return change(plan, Status.PAUSED, actor, f"Paused by {actor.name}.", "paused")


@transaction.atomic
def go_on(plan: Plan, *, actor: Actor, seen_through: int) -> Plan:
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
    reason = history.words(reason)
    _skip_the_rest(plan, "The plan was cancelled.")
    own = plan.decisions.values("id")
    queued = sent(plan).filter(state=State.QUEUED, in_doubt=True).values_list("id", flat=True)
    for intent in transitions.lock_all(list(queued)):
        if intent.permits.filter(decision_id__in=own, used_at=None, revoked_at=None).exists():
            permits.revoke(intent, actor=actor, reason=reason)
    return change(plan, Status.CANCELLED, actor, reason, "cancelled")


def withdraw_all(author: str, *, actor: Actor, reason: str) -> None:
    """Cancel a leaver's plans that await approval, in the caller's transaction."""
    asked = Plan.objects.filter(created_by=author, status=Status.AWAITING_APPROVAL)
    for plan in asked.select_for_update(no_key=True).order_by("id"):
        _skip_the_rest(plan, "The plan was cancelled.")
        change(plan, Status.CANCELLED, actor, reason, "cancelled")


def waiting(plan: Plan) -> QuerySet[PlanItem]:
    return plan.items.filter(outcome=PlanItem.Outcome.WAITING)


def sent(plan: Plan) -> QuerySet[Intent]:
    """The rows that the plan has queued to go again."""
    done = plan.items.filter(outcome=PlanItem.Outcome.DONE, step__in=SENDING_STEPS)
    # With the channels named, the few rows in one state can be found without reading the rest.
    channels = list(Channel.objects.filter(service=plan.service_id).values_list("id", flat=True))
    return Intent.objects.filter(id__in=done.values("intent"), channel__in=channels)


def errors(plan: Plan) -> int:
    return sent(plan).filter(state__in=[State.UNKNOWN, State.FAILED]).count()


def change(plan: Plan, status: Plan.Status, actor: Actor, reason: str, verb: str) -> Plan:
    plan.status, plan.status_reason = status, reason
    plan.save()
    detail = {"plan": plan.id, "verb": verb, "incident": plan.incident_id, "list": plan.list_sha256}
    History.objects.create(
        service_id=plan.service_id,
        event=Event.PLAN,
        actor=actor.name,
        reason=reason,
        detail=detail | actor.credential,
    )
    if verb in (inbox.Kind.APPROVED, inbox.Kind.REJECTED):
        approvals.tell_plans_author(plan, inbox.Kind(verb), actor=actor, reason=reason)
    elif status == Status.CANCELLED:
        inbox.no_longer_asked(plan)
    if status == Status.RUNNING:
        _runners.after_commit(plan.id)
    return plan


def _skip_the_rest(plan: Plan, why: str) -> None:
    waiting(plan).update(outcome=PlanItem.Outcome.SKIPPED, why_skipped=why)


def _start(plan: Plan, approver: Actor, reason: str) -> Plan:
    plan.approved_by, plan.approved_at, plan.approval_reason = approver.name, db.now(), reason
    plan.approval_credential, plan.run_through = approver.credential, STAGES[0]
    return change(plan, Status.RUNNING, approver, reason, "approved")


def _lock(plan: Plan, actor: Actor, *expected: Plan.Status) -> Plan:
    roles.require_member(actor, plan.service_id)
    plan = Plan.objects.select_for_update(no_key=True).get(id=plan.id)
    if plan.status not in expected:
        raise PlanMovedOn(f"The plan is already {plan.standing.lower()}.")
    return plan
