"""The case to go on to, so that nobody need return to the queue between two."""

from datetime import UTC, datetime
from itertools import product

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from ledger import db
from ledger.access import roles
from ledger.db.compiled import Compiled, array_param, param
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.models import Case
from reconciliation.standing.known import Standing

_READY = (
    Case.objects.open()
    .filter(
        ~Exists(approvals.awaiting().filter(intent=OuterRef("intent"))),
        ~Q(intent__state__in=[State.QUEUED, State.IN_FLIGHT]),
        Q(held_until=None) | Q(held_until__lte=Now()),
        # The first condition lets the index start at this deadline.
        Q(due_at__gte=param("due_at"))
        & (Q(due_at__gt=param("due_at")) | Q(intent__gt=param("id"))),
        ~Q(intent=param("id")),
        service__in=array_param("services", "bigint"),
        intent__isnull=False,
    )
    .order_by("due_at", "intent")
    .select_related("intent")
)
_MINE = Compiled(_READY.filter(owner=param("person"))[:1])
# What was passed up to an owner is theirs.
_TEAMS = Compiled(_READY.filter(escalated_at=None)[:1])
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


def after(known: Standing, person: User) -> Intent | None:
    """By deadline, the person's own before the team's. From an open case it goes round them all."""
    intent, starts = known.intent, [_LONG_AGO]
    if known.case and intent.state not in (State.QUEUED, State.IN_FLIGHT):
        starts.insert(0, known.case.due_at)
    own = {"id": intent.id, "person": person.id, "services": db.array(roles.services_of(person))}
    for cases, due_at in product((_MINE, _TEAMS), starts):
        if found := cases.first(due_at=due_at, **own):
            return found.intent
    return None
