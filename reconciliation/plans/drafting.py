"""Freezing a list of rows, with what would be done to each or why it would be skipped."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from uuid import UUID

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery, prefetch_related_objects

from ledger import db
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict, Invalid, NotRetryable, ReplayNotCovered
from ledger.models import Intent, Service
from ledger.states import State
from reconciliation.models import Action, Case, Finding, Incident, Plan, PlanItem, PlanStep
from reconciliation.standing import preconditions, steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, Step

ROWS_AT_ONCE = 1000
MAX_ROWS = 100_000
RETRYING_STEPS = (PlanStep.RETRY, PlanStep.FAIL_AND_RETRY)
ACTIONS = {
    PlanStep.MARK_ACCEPTED: Action.MARK_ACCEPTED,
    PlanStep.FAIL_AND_RETRY: Action.MARK_FAILED,
    PlanStep.MARK_FAILED: Action.MARK_FAILED,
    PlanStep.REPLAY: Action.REPLAY,
    PlanStep.RESEND_AT_RISK: Action.RESEND_AT_RISK,
    PlanStep.CLOSE: Action.CLOSE,
}


def draft(
    rows: QuerySet[Intent], *, step: PlanStep | None, actor: Actor, incident: Incident | None = None
) -> Plan:
    """With no step, each row gets the safe one that its evidence allows. That is never a risk."""
    services = list(rows.order_by().values_list("service", flat=True).distinct())
    if len(services) != 1:
        raise Invalid("A plan needs at least one row, and takes the rows of one service only.")
    roles.require_member(actor, services[0])
    ids = list(rows.order_by("id").values_list("id", flat=True)[: MAX_ROWS + 1])
    if len(ids) > MAX_ROWS:
        raise Invalid(f"A plan takes at most {MAX_ROWS:,} rows. Narrow the list.")
    role = Role.of(actor, Service.objects.get(id=services[0]), is_unattended=True)
    needs_second_person = not role.is_owner
    by_step: defaultdict[str, list[PlanItem]] = defaultdict(list)
    for known in _standings(ids):
        item = PlanItem(
            intent_id=known.intent.id,
            version=known.intent.version,
            outcome=PlanItem.Outcome.WAITING,
        )
        try:
            chosen = step or _safe_step(known, role)
            needs_second_person |= _check(known, chosen, role)
            item.step = chosen
        except Conflict as refusal:
            item.outcome, item.why_skipped = PlanItem.Outcome.SKIPPED, refusal.message
        by_step[item.step].append(item)
    skipped = by_step.pop("", [])
    # Dealt out in turn, so that the trial of ten tries every kind of step.
    items = [*filter(None, chain.from_iterable(zip_longest(*by_step.values()))), *skipped]
    plan = Plan(
        service_id=services[0], incident=incident or _shared_incident(rows), created_by=actor.name
    )
    plan.needs_second_person = needs_second_person
    return _save(plan, items)


def _standings(ids: Sequence[UUID]) -> Iterator[Standing]:
    for start in range(0, len(ids), ROWS_AT_ONCE):
        some = list(Intent.objects.filter(id__in=ids[start : start + ROWS_AT_ONCE]).order_by("id"))
        prefetch_related_objects(some, "attempts")
        standings = Standing.of_many(some, db.now())
        Standing.read_later_twins([known for known in standings if _is_unsent(known)])
        yield from standings


def _is_unsent(known: Standing) -> bool:
    is_denied = known.evidence is not None and known.evidence.finding == Finding.NOT_ACCEPTED
    return is_denied or known.intent.state == State.FAILED


def _shared_incident(rows: QuerySet[Intent]) -> Incident | None:
    doubt = Case.objects.of_doubt().filter(intent=OuterRef("pk")).values("incident")
    found = list(rows.order_by().values_list(Subquery(doubt), flat=True).distinct()[:2])
    return Incident.objects.filter(id__in=found).first() if len(found) == 1 else None


def _safe_step(known: Standing, role: Role) -> PlanStep:
    if known.intent.state == State.FAILED:
        if known.dismissal:
            raise Conflict("Somebody dismissed it. To send it, choose the step yourself.")
        return PlanStep.RETRY
    # For its refusal: the row is not in doubt, or nothing has been checked.
    steps.require(known, Action.CLOSE, role)
    assert known.evidence is not None
    if known.evidence.finding == Finding.ACCEPTED:
        return PlanStep.MARK_ACCEPTED
    if known.intent.state != State.UNKNOWN:
        raise Conflict("A resend is already waiting.")
    if known.evidence.finding == Finding.NOT_ACCEPTED:
        is_barred = steps.obstacle(
            lambda: preconditions.retry_once_failed(known, is_unattended=True)
        )
        return PlanStep.MARK_FAILED if is_barred else PlanStep.FAIL_AND_RETRY
    if known.intent.has_expired(known.now):
        return PlanStep.CLOSE
    try:
        steps.require(known, Action.REPLAY, role)
    except ReplayNotCovered as refusal:
        raise Conflict(f"No proof and no replay, so it needs a judgement. {refusal}") from None
    return PlanStep.REPLAY


def _check(known: Standing, step: PlanStep, role: Role) -> bool:
    """Returns whether the step takes a second person."""
    if step == PlanStep.RETRY and known.intent.state == State.QUEUED:
        raise NotRetryable("It is already queued.")
    first = ACTIONS.get(step, Step.RETRY)
    steps.require(known, first, role)
    if step == PlanStep.FAIL_AND_RETRY:
        preconditions.retry_once_failed(known, is_unattended=True)
    return bool(steps.approval(known, first, role))


@transaction.atomic
def _save(plan: Plan, items: Sequence[PlanItem]) -> Plan:
    listed = "".join(f"{item.intent_id} {item.version} {item.step}\n" for item in items)
    plan.list_sha256 = hashlib.sha256(listed.encode()).hexdigest()
    plan.save()
    for place, item in enumerate(items, 1):
        item.plan, item.place = plan, place
    PlanItem.objects.bulk_create(items, batch_size=2000)
    return plan
