"""Freezing a list of rows, with what would be done to each or why it would be skipped."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import chain, zip_longest

from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import db, transitions, twins
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict, Invalid, NotRetryable, ReplayNotCovered
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import gate
from reconciliation.errors import Expired
from reconciliation.incidents import outages
from reconciliation.models import Action, Finding, Incident, Plan, PlanItem, Step

MAX_ROWS = 100_000
RETRYING_STEPS = (Step.RETRY, Step.FAIL_AND_RETRY)
ACTIONS = {
    Step.MARK_ACCEPTED: Action.MARK_ACCEPTED,
    Step.FAIL_AND_RETRY: Action.MARK_FAILED,
    Step.MARK_FAILED: Action.MARK_FAILED,
    Step.REPLAY: Action.REPLAY,
    Step.RESEND_AT_RISK: Action.RESEND_AT_RISK,
    Step.CLOSE: Action.CLOSE,
}


def draft(
    rows: QuerySet[Intent], *, step: Step | None, actor: Actor, incident: Incident | None = None
) -> Plan:
    """With no step, each row gets the safe one that its evidence allows. That is never a risk."""
    services = list(rows.order_by().values_list("service", flat=True).distinct())
    if len(services) != 1:
        raise Invalid("A plan needs at least one row, and takes the rows of one service only.")
    by_owner = roles.is_owner(roles.require_member(actor, services[0]), services[0])
    if rows[: MAX_ROWS + 1].count() > MAX_ROWS:
        raise Invalid(f"A plan takes at most {MAX_ROWS:,} rows. Narrow the list.")
    now, needs_second_person = db.now(), not by_owner
    by_step: defaultdict[str, list[PlanItem]] = defaultdict(list)
    unsent = rows.filter(Q(state=State.FAILED) | Q(evidence__finding=Finding.NOT_ACCEPTED))
    stand_ins = twins.stand_ins(list(unsent))
    dismissed = set(rows.filter(outages.is_dismissed()).values_list("id", flat=True))
    loaded = rows.order_by("id").select_related("case")
    loaded = loaded.prefetch_related("channel", "evidence", "attempts", "decisions")
    for intent in loaded.iterator(chunk_size=1000):
        item = PlanItem(
            intent_id=intent.id, version=intent.version, outcome=PlanItem.Outcome.WAITING
        )
        try:
            gate.refuse_unattended(intent, now)
            if step is None and intent.id in dismissed:
                raise Conflict("Somebody dismissed it. To send it, choose the step yourself.")
            chosen = step or _safe_step(intent, now, has_stand_in=intent.id in stand_ins)
            if chosen in RETRYING_STEPS:
                gate.refuse_if_stood_in_for(intent, stand_ins)
            needs_second_person |= _check(intent, chosen, now, by_owner=by_owner)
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


def _shared_incident(rows: QuerySet[Intent]) -> Incident | None:
    found = list(rows.order_by().values_list("case__incident", flat=True).distinct()[:2])
    return Incident.objects.filter(id__in=found).first() if len(found) == 1 else None


def _safe_step(intent: Intent, now: datetime, *, has_stand_in: bool) -> Step:
    if intent.state == State.FAILED:
        return Step.RETRY
    # For its refusal: the row is not in doubt, or nothing has been checked.
    evidence = gate.check(intent, Action.CLOSE, now)
    assert evidence is not None
    if evidence.finding == Finding.ACCEPTED:
        return Step.MARK_ACCEPTED
    if intent.state != State.UNKNOWN:
        raise Conflict("A resend is already waiting.")
    if evidence.finding == Finding.NOT_ACCEPTED:
        return Step.MARK_FAILED if has_stand_in or intent.has_expired(now) else Step.FAIL_AND_RETRY
    if intent.has_expired(now):
        return Step.CLOSE
    try:
        gate.check(intent, Action.REPLAY, now)
    except ReplayNotCovered as refusal:
        raise Conflict(f"No proof and no replay, so it needs a judgement. {refusal}") from None
    return Step.REPLAY


def _check(intent: Intent, step: Step, now: datetime, *, by_owner: bool) -> bool:
    """Returns whether the step takes a second person."""
    if step == Step.RETRY:
        if intent.state == State.QUEUED:
            raise NotRetryable("It is already queued.")
        transitions.check_retry(intent)
        return False
    evidence = gate.check(intent, ACTIONS[step], now)
    if step == Step.FAIL_AND_RETRY and intent.has_expired(now):
        raise Expired("The caller said that this is no longer worth sending.")
    return gate.needs_approval(intent, ACTIONS[step], evidence, by_owner=by_owner)


@transaction.atomic
def _save(plan: Plan, items: Sequence[PlanItem]) -> Plan:
    listed = "".join(f"{item.intent_id} {item.version} {item.step}\n" for item in items)
    plan.list_sha256 = hashlib.sha256(listed.encode()).hexdigest()
    plan.save()
    for place, item in enumerate(items, 1):
        item.plan, item.place = plan, place
    PlanItem.objects.bulk_create(items, batch_size=2000)
    return plan
