"""A request, for one decision or a plan, waits for a second person. This is how the wait ends."""

from collections.abc import Sequence
from typing import TypeVar
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.actors import SWEEP, Actor
from ledger.models import Event, Intent, Service
from ledger.states import Awaits
from reconciliation import inbox
from reconciliation.decisions import plan_status
from reconciliation.models import SENDING_STEPS, Case, CaseKind, Decision, Plan, PlanStep, Status
from reconciliation.standing import reviewers

Request = TypeVar("Request", Decision, Plan)

_EVENTS = {
    Status.APPLIED: Event.APPROVED,
    Status.REJECTED: Event.REJECTED,
    Status.LAPSED: Event.LAPSED,
    Status.WITHDRAWN: Event.WITHDRAWN,
}
_REVIEW = ["status", "reviewed_by", "reviewed_at", "review_reason", "review_credential"]


def awaiting() -> QuerySet[Decision]:
    return Decision.objects.filter(status=Status.AWAITING_APPROVAL)


def awaiting_plans() -> QuerySet[Plan]:
    return Plan.objects.filter(status=Status.AWAITING_APPROVAL)


def awaiting_rows() -> QuerySet[Case]:
    """The cases of rows that wait for a person before their first send."""
    return Case.objects.open().filter(kind=CaseKind.APPROVAL)


def past_a_limit() -> QuerySet[Case]:
    return awaiting_rows().exclude(intent__awaits=Awaits.LOOK_ALIKE)


def awaiting_in(service: Service) -> list[Decision | Plan]:
    decisions = awaiting().filter(intent__service=service).select_related("intent")
    return [*decisions, *awaiting_plans().filter(service=service)]


def ask(request: Request) -> None:
    """Tell those who may answer."""
    _notify(
        reviewers.of(request),
        inbox.Kind.APPROVAL_REQUESTED,
        request,
        request.author,
        request.reason,
    )


def lock_to_approve(request: Request, actor: Actor) -> Request:
    """The caller checks that what was asked for is still allowed, and then calls `end_wait`."""
    request = _lock(request)
    reviewers.require_reviewer(request, actor)
    reviewers.require_waiting(request, db.now())
    return request


@transaction.atomic
def reject(request: Request, *, actor: Actor, reason: str) -> Request:
    """From now on it takes an owner to send the rows that it would have sent."""
    request = _lock(request)
    reviewers.require_reviewer(request, actor, to_approve=False)
    reason = history.validate_text(reason)
    reviewers.require_waiting(request, db.now())
    if isinstance(request, Plan):
        sending = request.items.filter(step__in=[*SENDING_STEPS, PlanStep.MARK_FAILED])
        rows = Intent.objects.filter(id__in=sending.values("intent"))
        list(rows.select_for_update(no_key=True).order_by("id").values_list("id"))
    else:
        rows = Intent.objects.filter(id=request.intent_id)
    Case.objects.open().filter(intent__in=rows).update(rejected_by=actor.name)
    return end_wait(request, Status.REJECTED, actor=actor, reason=reason)


@transaction.atomic
def withdraw(request: Request, *, actor: Actor, reason: str) -> Request:
    reviewers.require_author(request, actor)
    reason, request = history.validate_text(reason), _lock(request)
    reviewers.require_waiting(request, db.now())
    return end_wait(request, Status.WITHDRAWN, actor=actor, reason=reason)


def withdraw_all(author: str, service: Service, *, actor: Actor, reason: str) -> None:
    """For someone who has left."""
    plans = awaiting_plans().filter(service=service, created_by=author)
    _end_all(plans, Status.WITHDRAWN, actor, reason)
    asked = awaiting().filter(intent__service=service, decided_by=author)
    _end_all(asked, Status.WITHDRAWN, actor, reason)


def lapse(intent_ids: Sequence[UUID], *, actor: Actor, reason: str) -> None:
    """The caller holds these rows' locks."""
    for decision in awaiting().filter(intent__in=intent_ids).select_related("intent"):
        end_wait(decision, Status.LAPSED, actor=actor, reason=reason)


def lapse_old() -> None:
    since, reason = Now() - reviewers.LIFETIME, "Nobody answered in time."
    _end_all(awaiting_plans().filter(created_at__lte=since), Status.LAPSED, SWEEP, reason)
    _end_all(awaiting().filter(decided_at__lte=since), Status.LAPSED, SWEEP, reason)


def end_wait(request: Request, status: Status, *, actor: Actor, reason: str) -> Request:
    request.reviewed_by, request.review_credential = actor.name, actor.credential
    request.reviewed_at, request.review_reason, event = db.now(), reason, _EVENTS[status]
    if isinstance(request, Plan):
        becomes = Plan.Status.RUNNING if status == Status.APPLIED else status
        plan_status.change(request, becomes, actor, reason, event)
    else:
        request.status = status
        request.save(update_fields=_REVIEW)
        history.record(
            request.intent, event, actor, reason, decision=request.id, action=request.action
        )
    inbox.no_longer_asked(request)
    # Only its author withdraws one, unless they have left.
    if status != Status.WITHDRAWN:
        author = list(User.objects.filter(username=request.author.name))
        _notify(author, inbox.Kind(event), request, actor, reason)
    return request


def _lock(request: Request) -> Request:
    if isinstance(request, Plan):
        return Plan.objects.select_for_update(no_key=True).get(id=request.id)
    return transitions.lock(request.intent_id).decisions.get(id=request.id)


def _end_all(requests: QuerySet[Request], status: Status, actor: Actor, reason: str) -> None:
    for request in requests.order_by("id"):
        with transaction.atomic():
            if (request := _lock(request)).status == Status.AWAITING_APPROVAL:
                end_wait(request, status, actor=actor, reason=reason)


def _notify(people: list[User], kind: inbox.Kind, request: Request, by: Actor, text: str) -> None:
    if isinstance(request, Plan):
        inbox.notify(people, kind=kind, by=by, text=text, plan=request)
        return
    inbox.notify(
        people,
        kind=kind,
        by=by,
        text=text,
        intent=request.intent,
        decision=request,
        noun="request",
        # One import or plan can make or end many requests.
        in_parts=kind == inbox.Kind.LAPSED or request.plan_id is not None,
    )
