"""Making and approving decisions. The console, the API, plans and policies all come here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from ledger import db, history, permits, transitions
from ledger.access import content, roles
from ledger.actors import Actor
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.formats import documents
from ledger.models import Event, Intent
from ledger.states import ClosedReason
from reconciliation.decisions import approvals, consequences, gate, replacements
from reconciliation.errors import AlreadyRequested, NotAwaitingApproval
from reconciliation.models import Action, Decision, Plan, Status

DEFAULT_HOLD = timedelta(hours=1)
CLOSED_REASONS = (ClosedReason.ABANDONED, ClosedReason.HANDLED_ANOTHER_WAY)


@dataclass(frozen=True)
class Choice:
    """What someone chose, for one row or for many."""

    action: Action
    reason: str
    actor: Actor
    by_owner: bool = False
    hold_until: datetime | None = None
    closed_reason: str = ""
    replace_to: str = ""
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
    result: Any = None,
) -> Decision:
    """A person's decision: applied at once, or left awaiting approval where policy asks."""
    by_owner = roles.is_owner(roles.require_member(actor, intent.service_id), intent.service_id)
    if action == Action.REOPEN and not by_owner:
        raise Forbidden("Only one of the service's owners can reopen an acceptance.")
    if action == Action.REPLACE and not content.may_read(actor, intent.service):
        raise Forbidden("Sending it to another address needs permission to read its content.")
    choice = Choice(
        action,
        history.words(reason),
        actor,
        by_owner,
        hold_until=_hold_until(hold_until) if action == Action.HOLD else None,
        closed_reason=_closed_reason(closed_reason) if action == Action.CLOSE else "",
        replace_to=replacements.addresses(intent, to or ()) if action == Action.REPLACE else "",
        reply=_reply(result, action),
    )
    refusals = history.recording_refusal(intent, Event.DECISION_REFUSED, actor, choice.reason)
    with refusals, transaction.atomic():
        intent = transitions.lock(intent.id)
        transitions.require_version(intent, version)
        if repeated := _already_asked(intent, choice):
            return repeated
        [outcome] = make([intent], choice)
        if isinstance(outcome, Conflict):
            raise outcome
        return outcome


def make(intents: Sequence[Intent], choice: Choice) -> list[Decision | Conflict]:
    """Put each row through the gate, and act on those that pass. The caller holds their locks."""
    now = db.now()
    outcomes = [_draft(intent, choice, now) for intent in intents]
    drafts = [outcome for outcome in outcomes if isinstance(outcome, Decision)]
    replaced = "A later decision replaced it."
    approvals.lapse([draft.intent_id for draft in drafts], actor=choice.actor, reason=replaced)
    for draft in drafts:
        if choice.action in (Action.HOLD, Action.CLOSE):
            permits.revoke(draft.intent, actor=choice.actor, reason=choice.reason)
        draft.version = draft.intent.version
    Decision.objects.bulk_create(drafts)
    waiting = [draft for draft in drafts if draft.status == Status.AWAITING_APPROVAL]
    consequences.note(waiting, Event.APPROVAL_REQUESTED)
    approvals.ask(waiting)
    consequences.apply(
        [draft for draft in drafts if draft.status == Status.APPLIED], reply=choice.reply
    )
    return outcomes


def approve(decision: Decision, *, actor: Actor, reason: str) -> Decision:
    """Apply a waiting decision, if the gate still allows it."""
    service_id = decision.intent.service_id
    approvals.require_reviewer(
        actor,
        service_id=service_id,
        requested_by=decision.decided_by,
        credential=decision.credential,
    )
    reason = history.words(reason)
    refusals = history.recording_refusal(decision.intent, Event.DECISION_REFUSED, actor, reason)
    with refusals, transaction.atomic():
        intent, decision = approvals.lock(decision)
        if not roles.is_member(User.objects.get(username=decision.decided_by), service_id):
            raise NotAwaitingApproval("The person who asked is no longer on the team.")
        transitions.require_version(intent, decision.version)
        gate.check(intent, Action(decision.action), db.now())
        approvals.end_wait(decision, Status.APPLIED, actor=actor, reason=reason)
        consequences.apply([decision])
    return decision


def _draft(intent: Intent, choice: Choice, now: datetime) -> Decision | Conflict:
    try:
        evidence = gate.check(intent, choice.action, now)
    except Conflict as refusal:
        return refusal
    draft = Decision(
        intent=intent,
        action=choice.action,
        evidence=evidence,
        reason=choice.reason,
        decided_by=choice.actor.name,
        credential=choice.actor.credential,
        decided_at=now,
        needs_approval=gate.needs_approval(
            intent, choice.action, evidence, by_owner=choice.by_owner
        ),
        hold_until=choice.hold_until,
        closed_reason=choice.closed_reason,
        replace_to=choice.replace_to,
        plan=choice.plan,
        status=Status.APPLIED,
    )
    if choice.plan and choice.plan.approved_by != choice.actor.name:
        draft.needs_approval, draft.reviewed_by = True, choice.plan.approved_by
        draft.review_credential = choice.plan.approval_credential
        draft.reviewed_at, draft.review_reason = (
            choice.plan.approved_at,
            choice.plan.approval_reason,
        )
    elif draft.needs_approval:
        draft.status = Status.AWAITING_APPROVAL
    return draft


def _already_asked(intent: Intent, choice: Choice) -> Decision | None:
    """The person's own request, if they repeat it. A colleague's is not quietly replaced."""
    same = {"action": choice.action, "replace_to": choice.replace_to}
    asked = approvals.awaiting().filter(intent=intent, version=intent.version, **same).first()
    if asked is None or asked.decided_by == choice.actor.name:
        return asked
    if gate.needs_approval(intent, choice.action, asked.evidence, by_owner=choice.by_owner):
        raise AlreadyRequested(
            f"{asked.decided_by} has already asked for this, and that request is waiting for "
            "approval.",
            decision=asked.id,
        )
    return None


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
