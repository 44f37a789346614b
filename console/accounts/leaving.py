"""What ends when a person is deactivated. None of it comes back with them."""

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models import Q
from django.db.models.functions import Now

from console import tokens
from console.models import Invitation
from ledger import transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Invalid
from ledger.models import Service, ServiceRole
from reconciliation.decisions import approvals
from reconciliation.models import Status
from reconciliation.plans import control

ACCOUNTS = Actor("system:accounts")


def end_access(person: User) -> None:
    """In the caller's transaction."""
    for session in Session.objects.filter(expire_date__gt=Now()):
        if session.get_decoded().get(SESSION_KEY) == str(person.id):
            session.delete()
    for token in person.tokens.filter(revoked_at=None):
        tokens.revoke(token)
    # Whoever made a link may have kept a copy.
    Invitation.objects.filter(Q(person=person) | Q(made_by=person)).delete()
    reason = f"{person.username}, who asked, was deactivated."
    control.withdraw_all(person.username, actor=ACCOUNTS, reason=reason)
    asked = approvals.awaiting().filter(decided_by=person.username)
    locked = transitions.lock_all(list(asked.values_list("intent", flat=True)))
    for decision in asked.filter(intent__in=locked):
        approvals.end_wait(decision, Status.WITHDRAWN, actor=ACCOUNTS, reason=reason)


def require_other_owners(person: User) -> None:
    owned = Service.objects.filter(id__in=roles.services_of(person, roles.OWNER)).order_by("name")
    if alone := [s.name for s in owned if roles.people(s.id, roles.OWNER) == [person]]:
        raise Invalid.about(
            "active", f"this is the last owner of {', '.join(alone)}. Add another owner first."
        )


def ownerless() -> list[Service]:
    """A file or the identity provider may leave a service so, since a leaver must lose access."""
    owned = ServiceRole.objects.filter(permission__codename=roles.OWNER, user__is_active=True)
    services = Service.objects.filter(retired=False).exclude(id__in=owned.values("content_object"))
    return list(services.order_by("name"))
