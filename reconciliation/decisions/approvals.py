"""Requests that wait for a second person: who may answer one, and how the wait ends."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import SWEEP, Actor
from ledger.errors import Forbidden
from ledger.models import Event, Intent
from reconciliation import inbox
from reconciliation.errors import NotAwaitingApproval
from reconciliation.models import Decision, InboxEntry, Plan, Status

LIFETIME = timedelta(hours=24)

_UNANSWERED = "Nobody answered in time."
_EVENTS = {
    Status.APPLIED: Event.APPROVED,
    Status.REJECTED: Event.REJECTED,
    Status.LAPSED: Event.LAPSED,
    Status.WITHDRAWN: Event.WITHDRAWN,
}
# Only the person who asked can withdraw, and they need no telling.
_TOLD_AS = {
    Status.APPLIED: inbox.Kind.APPROVED,
    Status.REJECTED: inbox.Kind.REJECTED,
    Status.LAPSED: inbox.Kind.LAPSED,
}


def awaiting() -> QuerySet[Decision]:
    return Decision.objects.filter(status=Status.AWAITING_APPROVAL)


def require_reviewer(
    actor: Actor, *, service_id: int, requested_by: str, credential: dict[str, str] | None = None
) -> None:
    """Two different people of the service, one of them an owner. `credential` is the asker's."""
    person = roles.require_member(actor, service_id)
    if person.username == requested_by:
        raise Forbidden("You asked for this, so someone else must answer.")
    if shared := actor.hands & Actor(requested_by, credential=credential or {}).hands:
        raise Forbidden(
            f"This takes two people, and {min(shared)} could be both, through a token or password "
            "that they made. Answer with your own sign-in, or ask again with one."
        )
    if not roles.is_owner(person, service_id):
        requester = User.objects.filter(username=requested_by).first()
        if requester is None or not roles.is_owner(requester, service_id):
            raise Forbidden("One of the service's owners must answer this request.")


def why_not_reviewer(
    actor: Actor, *, service_id: int, requested_by: str, credential: dict[str, str] | None = None
) -> str:
    try:
        require_reviewer(
            actor, service_id=service_id, requested_by=requested_by, credential=credential
        )
    except Forbidden as refusal:
        return refusal.message
    return ""


def reviewers(service_id: int, requester: Actor) -> list[User]:
    """Those whom `require_reviewer` admits with their own sign-in."""
    owners = roles.people(service_id, roles.OWNER)
    is_by_owner = any(owner.username == requester.name for owner in owners)
    able = roles.people(service_id) if is_by_owner else owners
    return [person for person in able if person.username not in requester.hands]


def ask(decisions: Sequence[Decision]) -> None:
    """Tell those who may answer. The decisions are one choice, in one service."""
    if not decisions:
        return
    last = decisions[-1]
    inbox.tell(
        reviewers(last.intent.service_id, last.decider),
        kind=inbox.Kind.APPROVAL_REQUESTED,
        by=last.decider,
        text=last.reason,
        intents=[decision.intent for decision in decisions],
        decision=last,
        noun="request",
        in_parts=last.plan_id is not None,
    )


def ask_about_plan(plan: Plan) -> None:
    author = Actor(plan.created_by, credential=plan.credential)
    people = reviewers(plan.service_id, author)
    inbox.tell(people, kind=inbox.Kind.APPROVAL_REQUESTED, by=author, text=plan.reason, plan=plan)


def tell_plans_author(plan: Plan, kind: inbox.Kind, *, actor: Actor, reason: str) -> None:
    inbox.no_longer_asked(plan)
    author = User.objects.filter(username=plan.created_by)
    inbox.tell(author, kind=kind, by=actor, text=reason, plan=plan)


def lock(decision: Decision) -> tuple[Intent, Decision]:
    intent = transitions.lock(decision.intent_id)
    decision = intent.decisions.get(id=decision.id)
    if decision.status != Status.AWAITING_APPROVAL:
        raise NotAwaitingApproval(
            f"This request is already {decision.status}. {decision.review_reason}".strip()
        )
    if decision.decided_at + LIFETIME <= db.now():
        raise NotAwaitingApproval("This request has waited too long. It must be made again.")
    return intent, decision


@transaction.atomic
def reject(decision: Decision, *, actor: Actor, reason: str) -> Decision:
    require_reviewer(actor, service_id=decision.intent.service_id, requested_by=decision.decided_by)
    reason = history.words(reason)
    _, decision = lock(decision)
    return end_wait(decision, Status.REJECTED, actor=actor, reason=reason)


@transaction.atomic
def withdraw(decision: Decision, *, actor: Actor, reason: str) -> Decision:
    if roles.require_person(actor).username != decision.decided_by:
        raise Forbidden("Only the person who asked can withdraw a request.")
    reason = history.words(reason)
    _, decision = lock(decision)
    return end_wait(decision, Status.WITHDRAWN, actor=actor, reason=reason)


def lapse(intent_ids: Sequence[UUID], *, actor: Actor, reason: str) -> None:
    """The caller holds these rows' locks."""
    for decision in awaiting().filter(intent__in=intent_ids).select_related("intent"):
        end_wait(decision, Status.LAPSED, actor=actor, reason=reason)


def lapse_old() -> None:
    old = awaiting().filter(decided_at__lte=Now() - LIFETIME)
    for intent_id in old.values_list("intent", flat=True)[:500]:
        with transaction.atomic():
            transitions.lock(intent_id)
            for decision in old.filter(intent=intent_id):
                end_wait(decision, Status.LAPSED, actor=SWEEP, reason=_UNANSWERED)
    _tell_of_old_plans()


@transaction.atomic
def _tell_of_old_plans() -> None:
    """Such a plan can no longer be approved, and waits for its author to cancel it."""
    told = InboxEntry.objects.filter(plan=OuterRef("pk"), kind=inbox.Kind.LAPSED)
    old = Plan.objects.filter(
        ~Exists(told), status=Plan.Status.AWAITING_APPROVAL, created_at__lte=Now() - LIFETIME
    )
    if db.try_lock("old plans"):
        for plan in old:
            tell_plans_author(plan, inbox.Kind.LAPSED, actor=SWEEP, reason=_UNANSWERED)


def end_wait(decision: Decision, status: Status, *, actor: Actor, reason: str) -> Decision:
    decision.status, decision.reviewed_by = status, actor.name
    decision.reviewed_at, decision.review_reason = db.now(), reason
    decision.review_credential = actor.credential
    decision.save(
        update_fields=["status", "reviewed_by", "reviewed_at", "review_reason", "review_credential"]
    )
    history.record(
        decision.intent,
        _EVENTS[status],
        actor,
        reason,
        decision=decision.id,
        action=decision.action,
    )
    inbox.no_longer_asked(decision)
    if status in _TOLD_AS:
        inbox.tell(
            User.objects.filter(username=decision.decided_by),
            kind=_TOLD_AS[status],
            by=actor,
            text=reason,
            intent=decision.intent,
            decision=decision,
            noun="request",
            # One import or plan can end many requests.
            in_parts=status == Status.LAPSED,
        )
    return decision
