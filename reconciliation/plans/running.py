"""Carrying out an approved plan.

A few rows are decided and ticked off in one transaction under the plan's lock, so a crash, a
second runner or a repeated message can neither skip a row nor act on it twice.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import prefetch_related_objects

from ledger import db, transitions, twins
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.models import Intent
from ledger.states import State
from ledger.workers import shutdown
from reconciliation.decisions import deciding, gate
from reconciliation.models import SENDING_STEPS, Action, Plan, PlanItem, Status, Step
from reconciliation.plans import control
from reconciliation.plans.drafting import ACTIONS, RETRYING_STEPS

RUNNER = Actor("system:plan")
ROWS_AT_ONCE = 500
# Few resends wait in the queue at a time, so that pausing a plan really stops it.
SENDS_OUTSTANDING = 32
ERRORS_THAT_PAUSE = 5
IDLE_SECONDS = 0.1


def running() -> list[int]:
    return list(Plan.objects.filter(status=Plan.Status.RUNNING).values_list("id", flat=True))


def run(plan_id: int, *, seconds: float = 10) -> None:
    """Work for a while. The sweep calls again for as long as the plan is running."""
    stop_at = time.monotonic() + seconds
    while time.monotonic() < stop_at and not shutdown.stopping.is_set():
        done = advance(plan_id)
        if done is None:
            return
        if not done:
            db.release()
            time.sleep(IDLE_SECONDS)


@transaction.atomic
def advance(plan_id: int) -> int | None:
    """How many rows were dealt with. None if the plan is not running, or is another runner's."""
    plans = Plan.objects.select_for_update(no_key=True, skip_locked=True)
    plan = plans.filter(id=plan_id, status=Plan.Status.RUNNING).first()
    if plan is None:
        return None
    now = db.now()
    if why := _obstacle(plan, now):
        control.change(plan, Plan.Status.PAUSED, RUNNER, why, "paused")
        return None
    outstanding = control.sent(plan).filter(state__in=[State.QUEUED, State.IN_FLIGHT]).count()
    stage = control.waiting(plan).filter(place__lte=plan.run_through).order_by("place")
    if not stage.exists():
        if not outstanding:
            _end_stage(plan)
        return 0
    sending = stage.filter(step__in=SENDING_STEPS)[: _may_send(plan, outstanding, now)]
    items = [*sending, *stage.exclude(step__in=SENDING_STEPS)[:ROWS_AT_ONCE]]
    if sending:
        start = max(plan.next_send_at or now, now - timedelta(seconds=1))
        plan.next_send_at = start + timedelta(seconds=len(sending) / plan.sends_per_second)
        plan.save(update_fields=["next_send_at"])
    _carry_out(plan, items)
    return len(items)


def _obstacle(plan: Plan, now: datetime) -> str:
    assert plan.approved_at is not None
    if plan.approved_at + control.LIFETIME <= now:
        return "Its approval is more than a day old. Cancel it and make a new plan."
    signed = {plan.created_by, plan.approved_by}
    team, owners = (
        {p.username for p in roles.people(plan.service_id, *r)} for r in ([], [roles.OWNER])
    )
    if not (signed <= team and signed & owners):
        return "The people who signed it no longer hold their roles. Make a new plan."
    if (errors := control.errors(plan)) >= plan.errors_seen + ERRORS_THAT_PAUSE:
        return f"{errors} of its rows ended unknown or failed."
    return ""


def _may_send(plan: Plan, outstanding: int, now: datetime) -> int:
    behind = min((now - (plan.next_send_at or now)).total_seconds(), 1)
    by_rate = 1 + math.floor(behind * plan.sends_per_second) if behind >= 0 else 0
    return max(0, min(by_rate, SENDS_OUTSTANDING - outstanding))


def _end_stage(plan: Plan) -> None:
    if control.waiting(plan).exists():
        why = f"The trial of the first {plan.run_through} rows is finished."
        control.change(plan, Plan.Status.PAUSED, RUNNER, why, "paused")
    else:
        control.change(plan, Plan.Status.DONE, RUNNER, "", "finished")


def _carry_out(plan: Plan, items: Sequence[PlanItem]) -> None:
    intents = {
        intent.id: intent for intent in transitions.lock_all(item.intent_id for item in items)
    }
    prefetch_related_objects(list(intents.values()), "case", "evidence", "decisions")
    unproven = [intents[item.intent_id] for item in items if item.step != Step.MARK_ACCEPTED]
    prefetch_related_objects(unproven, "attempts")
    skipped: dict[UUID, str] = {}
    by_step: defaultdict[str, list[Intent]] = defaultdict(list)
    now = db.now()
    for item in items:
        intent = intents[item.intent_id]
        try:
            gate.refuse_unattended(intent, now)
            if intent.version != item.version:
                raise Conflict("The row changed after the list was frozen.")
            by_step[item.step].append(intent)
        except Conflict as refusal:
            skipped[intent.id] = refusal.message
    for step, rows in by_step.items():
        skipped |= _take_step(plan, Step(step), rows)
    by_reason: defaultdict[str, list[int]] = defaultdict(list)
    for item in items:
        by_reason[skipped.get(item.intent_id, "")].append(item.id)
    for why, ids in by_reason.items():
        outcome = PlanItem.Outcome.SKIPPED if why else PlanItem.Outcome.DONE
        PlanItem.objects.filter(id__in=ids).update(outcome=outcome, why_skipped=why)


def _take_step(plan: Plan, step: Step, intents: list[Intent]) -> dict[UUID, str]:
    """Returns why the gate turned rows away."""
    author = User.objects.get(username=plan.created_by)
    actor, refused = Actor.of(author, **plan.credential), {}
    if step != Step.RETRY:
        choice = deciding.Choice(
            ACTIONS[step],
            plan.reason,
            actor,
            by_owner=roles.is_owner(author, plan.service_id),
            closed_reason=plan.closed_reason if ACTIONS[step] == Action.CLOSE else "",
            plan=plan,
        )
        for intent, outcome in zip(intents, deciding.make(intents, choice), strict=True):
            if isinstance(outcome, Conflict):
                refused[intent.id] = outcome.message
            elif outcome.status != Status.APPLIED:
                refused[intent.id] = "Policy now asks for a second person. The row awaits approval."
    if step in RETRYING_STEPS:
        twins.lock(intents)
        stand_ins = twins.stand_ins(intents)
        for intent in intents:
            try:
                gate.refuse_if_stood_in_for(intent, stand_ins)
                transitions.check_retry(intent)
            except Conflict as refusal:
                refused.setdefault(intent.id, f"It is failed, but was not retried. {refusal}")
        passed = [intent for intent in intents if intent.id not in refused]
        transitions.requeue(passed, actor=actor, reason=plan.reason)
    return refused
