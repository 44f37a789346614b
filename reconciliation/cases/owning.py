"""Who has each case, and by when: reassigning, escalating and sharing out."""

from collections.abc import Sequence
from datetime import datetime

from auditlog.context import disable_auditlog, set_actor
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import SWEEP, Actor
from ledger.errors import Invalid
from ledger.models import Event, Intent
from reconciliation.cases import opening, rota
from reconciliation.models import Case
from reconciliation.standing import steps
from reconciliation.standing.known import Standing

ROWS_AT_ONCE = 1000
TAKEN = "Took the case."

_WHO_AND_WHEN = ["owner", "due_at", "escalated_at", "escalate_after"]


@transaction.atomic
def change(
    intent: Intent,
    *,
    actor: Actor,
    reason: str,
    owner: str | None = None,
    due_at: datetime | None = None,
) -> Case:
    """Reassign a case, move its deadline, or both."""
    roles.require_member(actor, intent.service_id, or_admin=True)
    reason = history.validate_text(reason)
    if owner is None and due_at is None:
        raise Invalid.about("owner", "give a new owner, a new due_at or both")
    case = _lock(intent, steps.Step.REASSIGN, actor)
    before = case.owner
    if owner is not None:
        _give([case], rota.member(intent.service_id, owner))
    if due_at:
        case.due_at, case.escalate_after = due_at, None
    # A form that only moves the deadline names the owner too.
    _save(case, Event.ASSIGNED, actor, reason, tell=case.owner != before or due_at is None)
    return case


@transaction.atomic
def hand_over(wanted: QuerySet[Case], *, actor: Actor, owner: str, reason: str) -> int:
    """Reassign many cases with one note. Deadlines stay. Returns how many were still open."""
    reason, found = history.validate_text(reason), opening.lock(wanted.filter(closed_at=None))
    for service_id, cases in rota.by_service(found):
        roles.require_member(actor, service_id, or_admin=True)
        _hand(cases, rota.member(service_id, owner), actor, reason)
    return len(found)


def reassign_orphans(*, actor: Actor) -> None:
    """Share out the open cases that have no owner on their service's team."""
    for service_id, owner_id in Case.objects.open().values_list("service", "owner").distinct():
        team = [person.id for person in roles.people(service_id)]
        if owner_id in team or not (team or owner_id):
            continue
        stranded = Case.objects.open().filter(service=service_id, owner=owner_id)
        reason = "Its owner is no longer on the team." if owner_id else "It had no owner."
        while ids := list(stranded.values_list("id", flat=True)[:ROWS_AT_ONCE]):
            with transaction.atomic():
                cases = opening.lock(stranded.filter(id__in=ids))
                rota.share_out(service_id, cases)
                for owner in dict.fromkeys(case.owner for case in cases):
                    _hand([case for case in cases if case.owner == owner], owner, actor, reason)


@transaction.atomic
def escalate(intent: Intent, *, actor: Actor, reason: str) -> Case:
    """Hand a case to one of the service's owners. Asked again, it goes to the next one."""
    roles.require_member(actor, intent.service_id, or_admin=True)
    reason = history.validate_text(reason)
    return _escalate(_lock(intent, steps.Step.ESCALATE, actor), actor, reason)


def overdue() -> QuerySet[Case]:
    """Those that are due to be escalated."""
    late = Case.objects.open().filter(escalated_at=None, due_at__lte=Now())
    return late.exclude(escalate_after__gt=Now())


def escalate_overdue(limit: int = 500) -> None:
    for case_id in overdue().order_by("due_at").values_list("id", flat=True)[:limit]:
        with transaction.atomic():
            # Two sweeps side by side would each start an inbox entry.
            if not db.try_lock("escalating"):
                return
            for case in opening.lock(overdue().filter(id=case_id)):
                _escalate(case, SWEEP, "The review is overdue.")


def _lock(intent: Intent, step: steps.Step, actor: Actor) -> Case:
    known = Standing(transitions.lock(intent.id))
    steps.require(known, step, steps.Role.of(actor, intent.service))
    assert known.case is not None
    return known.case


def _hand(cases: Sequence[Case], person: User | None, actor: Actor, reason: str) -> None:
    handed_back = _give(cases, person)
    Case.objects.filter(id__in=[case.id for case in cases]).update(owner=person)
    for after in {case.escalate_after for case in handed_back}:
        alike = [case.id for case in handed_back if case.escalate_after == after]
        Case.objects.filter(id__in=alike).update(escalated_at=None, escalate_after=after)
    rota.announce(cases, Event.ASSIGNED, actor, reason)


def _give(given: Sequence[Case], person: User | None) -> list[Case]:
    """Change the owner of one service's cases, unsaved. Returns those no longer escalated.

    One that leaves the service's owners while it is overdue stays overdue. But the next sweep
    must not undo the handover, so its new owner has one review period before it escalates again.
    """
    handed_back = [case for case in given if case.escalated_at]
    for case in given:
        case.owner = person
    if not handed_back or (person and roles.is_owner(person, given[0].service_id)):
        return []
    now = db.now()
    for case in handed_back:
        period = case.channel.review_within
        case.escalated_at, case.escalate_after = None, now + period if case.due_at <= now else None
    return handed_back


def _escalate(case: Case, actor: Actor, reason: str) -> Case:
    owners = roles.people(case.service_id, roles.OWNER)
    if case.owner in owners and case.escalated_at:
        case.owner = owners[(owners.index(case.owner) + 1) % len(owners)]
    elif owners and case.owner not in owners:
        case.owner = owners[(case.intent_id.int if case.intent_id else case.id) % len(owners)]
    case.escalated_at, case.escalate_after = db.now(), None
    _save(case, Event.ESCALATED, actor, reason)
    return case


def _save(case: Case, event: Event, actor: Actor, reason: str, *, tell: bool = True) -> None:
    # The change log finds a case by its row. History has the record of one with none.
    with set_actor(actor.person) if case.intent_id else disable_auditlog():
        case.save(update_fields=_WHO_AND_WHEN)
    rota.announce([case], event, actor, reason, tell=tell)
