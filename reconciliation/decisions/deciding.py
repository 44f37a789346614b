"""Making and approving decisions. The console, the API, plans and policies all come here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction

from ledger import db, history, permits, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict, Invalid, StaleVersion
from ledger.formats import documents
from ledger.models import Event, Intent
from ledger.states import ClosedReason
from reconciliation.decisions import approvals, consequences, replacements
from reconciliation.models import Action, Decision, Plan, Status
from reconciliation.standing import preconditions, steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role

DEFAULT_HOLD = timedelta(hours=1)
CLOSED_REASONS = (ClosedReason.ABANDONED, ClosedReason.HANDLED_ANOTHER_WAY)


@dataclass(frozen=True)
class Choice:
    """What someone chose, for one row or for many."""

    action: Action
    reason: str
    role: Role
    hold_until: datetime | None = None
    closed_reason: str = ""
    replace_to: str = ""
    corrected: list[int] | None = None
    # A plan's one approval stands for each of its rows.
    plan: Plan | None = None
    # For `mark_accepted`: what the action returned, as JSON, so that its caller can go on.
    reply: str = ""


def decide(
    intent: Intent,
    *,
    actor: Actor,
    action: Action,
    reason: str,
    version: int,
    hold_until: datetime | None = None,
    closed_reason: str | None = None,
    to: Sequence[str] | None = None,
    instead_of: Sequence[str] | None = None,
    result: Any = None,
) -> Decision:
    """A person's decision: applied at once, or left awaiting approval where policy asks."""
    roles.require_member(actor, intent.service_id)
    choice = Choice(
        action,
        history.validate_text(reason),
        Role.of(actor, intent.service),
        hold_until=_hold_until(hold_until) if action == Action.HOLD else None,
        closed_reason=_closed_reason(closed_reason) if action == Action.CLOSE else "",
        reply=_reply(result, action),
    )
    refusals = history.recording_refusal(intent, Event.DECISION_REFUSED, actor, choice.reason)
    with refusals, transaction.atomic():
        known = Standing(transitions.lock(intent.id), db.now())
        transitions.require_version(known.intent, version)
        if action == Action.REPLACE:
            # Before the addresses are checked, since a refusal of those tells of the content.
            steps.require(known, action, choice.role)
            new, wrong = replacements.addresses(known.intent, to or (), instead_of)
            choice = replace(choice, replace_to=new, corrected=wrong)
        if known.request and _repeats(known.request, choice):
            return known.request
        [outcome] = make([known], choice)
        if isinstance(outcome, Conflict):
            raise outcome
        return outcome


def make(rows: Sequence[Standing], choice: Choice) -> list[Decision | Conflict]:
    """Act on each row for which the step is open. The caller holds their locks."""
    actor, outcomes = choice.role.actor, [_draft(known, choice) for known in rows]
    drafts = [outcome for outcome in outcomes if isinstance(outcome, Decision)]
    replaced = "A later decision replaced it."
    approvals.lapse([draft.intent_id for draft in drafts], actor=actor, reason=replaced)
    for draft in drafts:
        if choice.action in (Action.HOLD, Action.CLOSE):
            permits.revoke(draft.intent, actor=actor, reason=choice.reason)
        draft.version = draft.intent.version
    Decision.objects.bulk_create(drafts)
    waiting = [draft for draft in drafts if draft.status == Status.AWAITING_APPROVAL]
    consequences.note(waiting, Event.APPROVAL_REQUESTED)
    for request in waiting:
        approvals.ask(request)
    consequences.apply(
        [draft for draft in drafts if draft.status == Status.APPLIED], reply=choice.reply
    )
    return outcomes


def approve(
    decision: Decision, *, actor: Actor, reason: str, version: int | None = None
) -> Decision:
    """Apply a waiting decision, if it is still allowed. `version` is the row's, as it was read."""
    roles.require_member(actor, decision.service_id)
    reason = history.validate_text(reason)
    refusals = history.recording_refusal(decision.intent, Event.DECISION_REFUSED, actor, reason)
    with refusals, transaction.atomic():
        decision = approvals.lock_to_approve(decision, actor)
        intent = decision.intent
        steps.require(
            Standing(intent, db.now()), steps.Step.APPROVE, Role.of(actor, intent.service)
        )
        if version is None:
            _require_no_unread_comment(decision, actor)
        else:
            transitions.require_version(intent, version)
        approvals.end_wait(decision, Status.APPLIED, actor=actor, reason=reason)
        consequences.apply([decision])
    return decision


def _require_no_unread_comment(decision: Decision, approver: Actor) -> None:
    since = decision.intent.history.filter(event=Event.COMMENTED, version__gt=decision.version)
    if comment := since.exclude(actor=approver.name).order_by("id").last():
        raise StaleVersion(
            f"{comment.actor} has commented since this was asked. Read the row, and approve with "
            "its `version`.",
            version=decision.intent.version,
        )


def _draft(known: Standing, choice: Choice) -> Decision | Conflict:
    role, plan = choice.role, choice.plan
    try:
        steps.require(known, choice.action, role, to=choice.replace_to)
    except Conflict as refusal:
        return refusal
    draft = Decision(
        intent=known.intent,
        action=choice.action,
        evidence=preconditions.cited(known, choice.action),
        reason=choice.reason,
        decided_by=role.actor.name,
        credential=role.actor.credential,
        decided_at=known.now,
        needs_approval=bool(steps.approval(known, choice.action, role)),
        hold_until=choice.hold_until,
        closed_reason=choice.closed_reason,
        replace_to=choice.replace_to,
        corrected=choice.corrected,
        plan=plan,
        status=Status.APPLIED,
    )
    if plan and plan.reviewed_by != role.actor.name:
        draft.needs_approval, draft.reviewed_by = True, plan.reviewed_by
        draft.review_credential, draft.reviewed_at = plan.review_credential, plan.reviewed_at
        draft.review_reason = plan.review_reason
    elif draft.needs_approval:
        draft.status = Status.AWAITING_APPROVAL
    return draft


def _repeats(request: Decision, choice: Choice) -> bool:
    asked = request.decided_by, request.action, request.replace_to, request.corrected
    return asked == (choice.role.actor.name, choice.action, choice.replace_to, choice.corrected)


def _hold_until(asked: datetime | None) -> datetime:
    now = db.now()
    if asked and asked <= now:
        raise Invalid.about("hold_until", "must be in the future")
    return asked or now + DEFAULT_HOLD


def _reply(result: Any, action: Action) -> str:
    if result is None:
        return ""
    if action != Action.MARK_ACCEPTED:
        raise Invalid.about("result", "goes only with mark_accepted")
    try:
        return documents.dump(result).decode()
    except TypeError:
        raise Invalid.about("result", "has a number or a nesting that cannot be kept") from None


def _closed_reason(asked: str | None) -> str:
    if asked and asked not in CLOSED_REASONS:
        raise Invalid.about("closed_reason", f"must be {' or '.join(CLOSED_REASONS)}")
    return asked or ClosedReason.ABANDONED
