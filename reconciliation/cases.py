"""Who owns each row in doubt, and by when."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from uuid import UUID

from auditlog.context import set_actor
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import RESTORE, SWEEP, Actor
from ledger.errors import Invalid
from ledger.models import Attempt, Channel, Event, Intent
from ledger.providers.kit.verdict import Stage
from reconciliation import failures, inbox, rota
from reconciliation.errors import NotInDoubt
from reconciliation.models import Action, Case, Cause, Decision, Rota, Status
from reconciliation.rota import ROTA

_WHO_AND_WHEN = ["owner", "due_at", "escalated_at", "escalate_after"]


def open_for(intent_ids: Sequence[UUID]) -> None:
    """Give each row an owner and a deadline. A row that is still in doubt keeps those it has."""
    now = db.now()
    known = Case.objects.in_bulk(intent_ids)
    needing: defaultdict[int, list[Intent]] = defaultdict(list)
    for intent in Intent.objects.filter(id__in=intent_ids).select_related("channel").order_by("id"):
        if intent.id not in known or known[intent.id].closed_at:
            needing[intent.service_id].append(intent)
    for service_id, intents in sorted(needing.items()):
        attempts = Attempt.objects.filter(intent__in=intents).only(
            "intent", "status", "stage", "worker", "claim_sha256"
        )
        causes = {attempt.intent_id: _cause(attempt) for attempt in attempts}
        owners = rota.take_turns(Rota, service_id, len(intents))
        opened = [
            Case(
                intent=intent,
                service_id=service_id,
                channel_id=intent.channel_id,
                owner=owner,
                cause=causes[intent.id],
                opened_at=now,
                due_at=now + intent.channel.review_within,
            )
            for intent, owner in zip(intents, owners, strict=True)
        ]
        Case.objects.bulk_create(
            opened,
            update_conflicts=True,
            unique_fields=["intent"],
            update_fields=[*_WHO_AND_WHEN, "held_until", "closed_at"],
        )
        history.write(_entry(case, Event.CASE_OPENED, ROTA, "") for case in opened)
        _tell(opened, inbox.Kind.ASSIGNED, ROTA, "It is your turn on the rota.")


def _cause(attempt: Attempt) -> Cause:
    if attempt.worker == RESTORE.name:
        return Cause.RESTORED
    if attempt.claim_sha256:
        return Cause.LOST_CALLER
    if attempt.stage == Stage.UNREPORTED:
        return Cause.LOST_WORKER
    return Cause.NO_ANSWER if attempt.status is None else Cause.UNCLEAR_ANSWER


def close(intent_ids: Sequence[UUID]) -> None:
    decided = Decision.objects.filter(intent=OuterRef("pk"), status=Status.APPLIED)
    by_a_person = decided.exclude(decided_by__contains=":").exclude(action=Action.HOLD)
    Case.objects.filter(pk__in=intent_ids, closed_at=None).update(
        closed_at=Now(), held_until=None, needed_a_person=Exists(by_a_person)
    )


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
    reason = history.words(reason)
    if owner is None and due_at is None:
        raise Invalid.about("owner", "give a new owner, a new due_at or both")
    case = _lock(intent.id)
    before = case.owner
    if owner is not None:
        _give([case], rota.member(intent.service_id, owner))
    if due_at:
        case.due_at, case.escalate_after = due_at, None
    _save(case, Event.ASSIGNED, actor, reason)
    # A form that only moves the deadline names the owner too.
    if case.owner != before or due_at is None:
        _tell([case], inbox.Kind.ASSIGNED, actor, reason)
    return case


@transaction.atomic
def hand_over(intent_ids: Sequence[UUID], *, actor: Actor, owner: str, reason: str) -> int:
    """Reassign many cases with one note. Deadlines stay. Returns how many were still open."""
    reason = history.words(reason)
    intents = {i.id: i for i in transitions.lock_all(intent_ids) if i.case_is_open}
    for service_id in {intent.service_id for intent in intents.values()}:
        roles.require_member(actor, service_id, or_admin=True)
        person = rota.member(service_id, owner)
        theirs = Case.objects.filter(pk__in=intents, service=service_id)
        moved = list(theirs.order_by("pk"))
        for case in moved:
            case.intent = intents[case.pk]
        handed_back = _give(moved, person)
        theirs.update(owner=person)
        for after in {case.escalate_after for case in handed_back}:
            alike = [case.pk for case in handed_back if case.escalate_after == after]
            Case.objects.filter(pk__in=alike).update(escalated_at=None, escalate_after=after)
        history.write(_entry(case, Event.ASSIGNED, actor, reason) for case in moved)
        _tell(moved, inbox.Kind.ASSIGNED, actor, reason)
    return len(intents)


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
    channels = Channel.objects.in_bulk({case.channel_id for case in handed_back})
    for case in handed_back:
        period = channels[case.channel_id].review_within
        case.escalated_at, case.escalate_after = None, now + period if case.due_at <= now else None
    return handed_back


@transaction.atomic
def escalate(intent: Intent, *, actor: Actor, reason: str) -> Case:
    """Hand a case to one of the service's owners. Asked again, it goes to the next one."""
    roles.require_member(actor, intent.service_id, or_admin=True)
    reason = history.words(reason)
    return _escalate(_lock(intent.id), actor, reason)


def overdue() -> QuerySet[Case]:
    """Those that are due to be escalated."""
    late = Case.objects.filter(closed_at=None, escalated_at=None, due_at__lte=Now())
    return late.exclude(escalate_after__gt=Now())


def escalate_overdue(limit: int = 500) -> None:
    for intent_id in overdue().order_by("due_at").values_list("pk", flat=True)[:limit]:
        with transaction.atomic():
            # Two sweeps side by side would each start an inbox entry.
            if not db.try_lock("escalating"):
                return
            intent = transitions.lock(intent_id)
            # Read again under the lock, so that two sweeps escalate once.
            if case := overdue().filter(pk=intent_id).first():
                case.intent = intent
                _escalate(case, SWEEP, "The review is overdue.")


def hand_back(*, actor: Actor) -> None:
    """Share out the open cases of anyone who has left their service or been deactivated."""
    failures.hand_back(actor=actor)
    open_cases = Case.objects.filter(closed_at=None)
    for service_id, owner_id in rota.off_the_team(open_cases):
        stranded = open_cases.filter(service=service_id, owner=owner_id)
        with transaction.atomic():
            rows = Intent.objects.filter(id__in=stranded.values("pk")).order_by("id")
            locked = list(rows.select_for_update(no_key=True).values_list("id", flat=True))
            found = list(stranded.filter(pk__in=locked).select_related("intent"))
            reason = "Its owner is no longer on the team."
            owners = rota.take_turns(Rota, service_id, len(found))
            for case, owner in zip(found, owners, strict=True):
                _give([case], owner)
                _save(case, Event.ASSIGNED, actor, reason)
            _tell(found, inbox.Kind.ASSIGNED, actor, reason)


def require_open(intent: Intent) -> Case:
    if not intent.case_is_open:
        raise NotInDoubt(f"This row is {intent.state} and has no open case.")
    return intent.case


def _lock(intent_id: UUID) -> Case:
    return require_open(transitions.lock(intent_id))


def _escalate(case: Case, actor: Actor, reason: str) -> Case:
    owners = roles.people(case.service_id, roles.OWNER)
    if case.owner in owners and case.escalated_at:
        case.owner = owners[(owners.index(case.owner) + 1) % len(owners)]
    elif owners and case.owner not in owners:
        case.owner = owners[case.intent_id.int % len(owners)]
    case.escalated_at, case.escalate_after = db.now(), None
    _save(case, Event.ESCALATED, actor, reason)
    _tell([case], inbox.Kind.ESCALATED, actor, reason)
    return case


def _save(case: Case, event: Event, actor: Actor, reason: str) -> None:
    with set_actor(actor.person):
        case.save(update_fields=_WHO_AND_WHEN)
    history.write([_entry(case, event, actor, reason)])


def _tell(given: Iterable[Case], kind: inbox.Kind, actor: Actor, reason: str) -> None:
    """One entry for each owner, however many of one service's cases they were given."""
    shares: defaultdict[User | None, list[Intent]] = defaultdict(list)
    for case in given:
        shares[case.owner].append(case.intent)
    for owner, intents in shares.items():
        inbox.tell([owner], kind=kind, by=actor, text=reason, intents=intents)


def _entry(case: Case, event: Event, actor: Actor, reason: str) -> history.Entry:
    owner = case.owner.username if case.owner else None
    due_at = case.due_at.isoformat()
    return history.entry(case.intent, event, actor, reason, owner=owner, due_at=due_at)
