"""Carrying out an approved plan.

A few rows are decided and ticked off in one transaction under the plan's lock, so a crash, a
second runner or a repeated message can neither skip a row nor act on it twice.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import prefetch_related_objects

from ledger import db, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.workers import shutdown
from reconciliation.decisions import deciding, retrying
from reconciliation.decisions.plan_status import change
from reconciliation.models import SENDING_STEPS, Action, Plan, PlanItem, PlanStep, Status
from reconciliation.plans import control
from reconciliation.plans.drafting import ACTIONS, RETRYING_STEPS
from reconciliation.standing import preconditions, reviewers
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, obstacle

RUNNER = Actor.system("plan")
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
        change(plan, Plan.Status.PAUSED, RUNNER, why, "paused")
        return None
    outstanding = control.outstanding(plan)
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
    assert plan.reviewed_at is not None
    if plan.reviewed_at + reviewers.LIFETIME <= now:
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
        change(plan, Plan.Status.PAUSED, RUNNER, why, "paused")
    else:
        change(plan, Plan.Status.DONE, RUNNER, "", "finished")


def _carry_out(plan: Plan, items: Sequence[PlanItem]) -> None:
    intents = transitions.lock_all(item.intent_id for item in items)
    rows = {known.intent.id: known for known in Standing.of_many(intents, db.now())}
    unproven = [rows[i.intent_id].intent for i in items if i.step != PlanStep.MARK_ACCEPTED]
    prefetch_related_objects(unproven, "attempts")
    skipped: dict[UUID, str] = {}
    by_step: defaultdict[str, list[Standing]] = defaultdict(list)
    for item in items:
        known = rows[item.intent_id]
        if known.intent.version == item.version:
            by_step[item.step].append(known)
        else:
            bar = obstacle(partial(preconditions.safe_to_automate, known))
            skipped[item.intent_id] = str(bar or "The row changed after the list was frozen.")
    for step, alike in by_step.items():
        skipped |= _take_step(plan, PlanStep(step), alike)
    by_reason: defaultdict[str, list[int]] = defaultdict(list)
    for item in items:
        by_reason[skipped.get(item.intent_id, "")].append(item.id)
    for why, ids in by_reason.items():
        outcome = PlanItem.Outcome.SKIPPED if why else PlanItem.Outcome.DONE
        PlanItem.objects.filter(id__in=ids).update(outcome=outcome, why_skipped=why)


def _take_step(plan: Plan, step: PlanStep, rows: list[Standing]) -> dict[UUID, str]:
    """Returns why rows were turned away."""
    author = Actor.of(User.objects.get(username=plan.created_by), **plan.credential)
    role, refused = Role.of(author, plan.service, is_unattended=True), {}
    if step != PlanStep.RETRY:
        why = plan.closed_reason if ACTIONS[step] == Action.CLOSE else ""
        choice = deciding.Choice(ACTIONS[step], plan.reason, role, closed_reason=why, plan=plan)
        for known, outcome in zip(rows, deciding.make(rows, choice), strict=True):
            if isinstance(outcome, Conflict):
                refused[known.intent.id] = outcome.message
            elif outcome.status != Status.APPLIED:
                refused[known.intent.id] = (
                    "Policy now asks for a second person. The row awaits approval."
                )
    if step in RETRYING_STEPS:
        failed = [known.intent.id for known in rows if known.intent.id not in refused]
        for intent_id, why in retrying.retry_all(failed, role=role, reason=plan.reason).items():
            refused[intent_id] = f"It is failed, but was not retried. {why}"
    return refused
