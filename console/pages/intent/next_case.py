"""The case to go on to, so that nobody need return to the queue between two."""

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from ledger.access import roles
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.models import Case


def after(intent: Intent, person: User) -> Intent | None:
    """By deadline, the person's own before the team's. From an open case it goes round them all."""
    ready = Case.objects.filter(
        ~Exists(approvals.awaiting().filter(intent=OuterRef("pk"))),
        Q(held_until=None) | Q(held_until__lte=Now()),
        closed_at=None,
        service__in=roles.services_of(person),
        intent__state=State.UNKNOWN,
    ).exclude(pk=intent.id)
    later = Q()
    if intent.state == State.UNKNOWN:
        due_at = intent.case.due_at
        later = Q(due_at__gt=due_at) | Q(due_at=due_at, pk__gt=intent.id)
    # What was passed up to an owner is theirs.
    mine, teams = Q(owner=person), Q(escalated_at=None)
    for wanted in (mine & later, mine, teams & later, teams):
        if case := ready.filter(wanted).order_by("due_at", "pk").select_related("intent").first():
            return case.intent
    return None
