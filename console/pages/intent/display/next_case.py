"""The case to go on to, so that nobody need return to the queue between two."""

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from ledger.access import roles
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.models import Case
from reconciliation.standing.known import Standing


def after(known: Standing, person: User) -> Intent | None:
    """By deadline, the person's own before the team's. From an open case it goes round them all."""
    intent = known.intent
    ready = Case.objects.open().filter(
        ~Exists(approvals.awaiting().filter(intent=OuterRef("intent"))),
        ~Q(intent__state__in=[State.QUEUED, State.IN_FLIGHT]),
        Q(held_until=None) | Q(held_until__lte=Now()),
        service__in=roles.services_of(person),
        intent__isnull=False,
    )
    later = Q()
    if known.case and intent.state not in (State.QUEUED, State.IN_FLIGHT):
        due_at = known.case.due_at
        # The first condition lets the index start at this deadline.
        later = Q(due_at__gte=due_at) & (Q(due_at__gt=due_at) | Q(intent__gt=intent.id))
    # What was passed up to an owner is theirs.
    mine, teams = Q(owner=person), Q(escalated_at=None)
    others = ready.exclude(intent=intent).order_by("due_at", "intent").select_related("intent")
    for wanted in (mine & later, mine, teams & later, teams):
        if found := others.filter(wanted).first():
            return found.intent
    return None
