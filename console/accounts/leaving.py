"""What ends when a person is deactivated or leaves a service. None of it comes back with them.

This is the only module of accounts and configuration that changes cases, requests or plans.
"""

from collections.abc import Iterator
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize

from console import tokens
from console.accounts import sessions
from console.models import Invitation
from ledger import transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Service, ServiceRole
from reconciliation import cases
from reconciliation.decisions import approvals
from reconciliation.models import Case, Decision, Plan, PlanItem, Status
from reconciliation.plans import control

ACCOUNTS = Actor("system:accounts")


def end_access(person: User) -> None:
    """In the caller's transaction."""
    sessions.end(person)
    for token in person.tokens.filter(revoked_at=None):
        tokens.revoke(token)
    # Whoever made a link may have kept a copy.
    Invitation.objects.filter(Q(person=person) | Q(made_by=person)).delete()


def release_work(service: Service, *, staying: set[str]) -> Iterator[str]:
    """Withdraw what anyone else has asked for, and say what becomes of their work."""
    askers = [asker.name for asker in _askers(service) if asker.name not in staying]
    for name in sorted(set(askers)):
        _withdraw(name, service, reason=f"{name}, who asked, is no longer on the team.")
        requests = _count(askers.count(name), "request")
        yield f"In {service}, {requests} withdrawn, because {name} asked."
    owned = Case.objects.filter(service=service, closed_at=None).exclude(owner=None)
    if left := owned.exclude(owner__username__in=staying).count():
        yield f"In {service}, {_count(left, 'open case')} given back to the team."


def share_out_cases(actor: Actor) -> None:
    """After the commit, so that access ends first, and no new case goes to a leaver afterwards."""
    transaction.on_commit(partial(cases.hand_back, actor=actor))


def unanswerable(service: Service) -> str:
    """Words for the waiting requests that none of the service's people may approve, if any."""
    askers = _askers(service)
    alike = {frozenset(asker.hands): asker for asker in askers}
    stuck = {hands for hands, asker in alike.items() if not approvals.reviewers(service.id, asker)}
    count = sum(frozenset(asker.hands) in stuck for asker in askers)
    if not count:
        return ""
    return f"In {service}, {_count(count, 'request')} waiting that nobody can approve."


def ownerless() -> list[Service]:
    owned = ServiceRole.objects.filter(permission__codename=roles.OWNER, user__is_active=True)
    services = Service.objects.filter(retired=False).exclude(id__in=owned.values("content_object"))
    return list(services.order_by("name"))


def _withdraw(author: str, service: Service, *, reason: str) -> None:
    for plan in _plans(service).filter(created_by=author).select_for_update(no_key=True):
        control.waiting(plan).update(outcome=PlanItem.Outcome.SKIPPED, why_skipped=reason)
        control.change(plan, Plan.Status.CANCELLED, ACCOUNTS, reason, "cancelled")
    asked = _requests(service).filter(decided_by=author)
    locked = transitions.lock_all(list(asked.values_list("intent", flat=True)))
    for decision in asked.filter(intent__in=locked):
        approvals.end_wait(decision, Status.WITHDRAWN, actor=ACCOUNTS, reason=reason)


def _plans(service: Service) -> QuerySet[Plan]:
    return Plan.objects.filter(service=service, status=Plan.Status.AWAITING_APPROVAL).order_by("id")


def _requests(service: Service) -> QuerySet[Decision]:
    return approvals.awaiting().filter(intent__service=service)


def _askers(service: Service) -> list[Actor]:
    """One for each request or plan that awaits approval."""
    asked = [
        *_requests(service).values_list("decided_by", "credential"),
        *_plans(service).values_list("created_by", "credential"),
    ]
    return [Actor(name, credential=credential) for name, credential in asked]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number, ' is,s are')}"
