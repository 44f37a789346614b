"""What ends when a person is deactivated or leaves a service. None of it comes back with them.

This is the only module of accounts and configuration that changes cases, requests or plans.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.template.defaultfilters import pluralize

from console import tokens
from console.accounts import sessions
from console.models import Invitation
from ledger.access import roles
from ledger.actors import ACCOUNTS, Actor
from ledger.models import Service, ServiceRole
from reconciliation.cases import owning
from reconciliation.decisions import approvals
from reconciliation.models import Case
from reconciliation.standing import reviewers


def end_access(person: User) -> None:
    """In the caller's transaction."""
    sessions.end(person)
    tokens.revoke_all(person)
    # Whoever made a link may have kept a copy.
    Invitation.objects.filter(Q(person=person) | Q(made_by=person)).delete()


def release_work(service: Service, *, staying: set[str]) -> Iterator[str]:
    """Withdraw what anyone else has asked for, and say what becomes of their work."""
    askers = Counter(request.author.name for request in approvals.awaiting_in(service))
    for name in sorted(askers.keys() - staying):
        reason = f"{name}, who asked, is no longer on the team."
        approvals.withdraw_all(name, service, actor=ACCOUNTS, reason=reason)
        yield f"In {service}, {_count(askers[name], 'request')} withdrawn, because {name} asked."
    owned = Case.objects.open().filter(service=service).exclude(owner=None)
    if left := owned.exclude(owner__username__in=staying).count():
        yield f"In {service}, {_count(left, 'open case')} given back to the team."


def share_out_cases(actor: Actor) -> None:
    """After the commit, so that access ends first, and no new case goes to a leaver afterwards."""
    transaction.on_commit(partial(owning.reassign_orphans, actor=actor))


def unanswerable(service: Service) -> str:
    """Words for the waiting requests that none of the service's people may approve, if any."""
    requests = approvals.awaiting_in(service)
    alike = {frozenset(request.author.possible_people): request for request in requests}
    stuck = {hands for hands, request in alike.items() if not reviewers.of(request)}
    count = sum(frozenset(request.author.possible_people) in stuck for request in requests)
    if not count:
        return ""
    return f"In {service}, {_count(count, 'request')} waiting that nobody can approve."


def ownerless() -> list[Service]:
    owned = ServiceRole.objects.filter(permission__codename=roles.OWNER, user__is_active=True)
    services = Service.objects.filter(retired=False).exclude(id__in=owned.values("content_object"))
    return list(services.order_by("name"))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{pluralize(number, ' is,s are')}"
