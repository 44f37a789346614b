"""Making, approving and applying decisions. The console, the API and policies all come here."""

from datetime import datetime, timedelta

from django.contrib.auth.models import User
from django.db import transaction

from ledger import db, history, permits, roles, transitions
from ledger.actors import Actor
from ledger.errors import Forbidden, Invalid
from ledger.models import Event, Intent, Route
from ledger.providers.kit.verdict import Verdict
from ledger.states import ClosedReason, State
from reconciliation import approvals, cases, gate, incidents
from reconciliation.errors import NotAwaitingApproval
from reconciliation.models import Action, Case, Decision, Status

DEFAULT_HOLD = timedelta(hours=1)
CLOSED_REASONS = (ClosedReason.ABANDONED, ClosedReason.HANDLED_ANOTHER_WAY)


def decide(
    intent: Intent,
    *,
    actor: Actor,
    action: Action,
    reason: str,
    version: int,
    hold_until: datetime | None = None,
    closed_reason: str | None = None,
) -> Decision:
    """A person's decision: applied at once, or left awaiting approval where policy asks."""
    by_owner = roles.is_owner(roles.require_member(actor, intent.service_id), intent.service_id)
    if action == Action.REOPEN and not by_owner:
        raise Forbidden("Only one of the service's owners can reopen an acceptance.")
    decision = Decision(action=action, reason=history.words(reason), decided_by=actor.name)
    if action == Action.HOLD:
        decision.hold_until = hold_until or db.now() + DEFAULT_HOLD
        if decision.hold_until <= db.now():
            raise Invalid.about("hold_until", "must be in the future")
    if action == Action.CLOSE:
        decision.closed_reason = closed_reason or ClosedReason.ABANDONED
        if decision.closed_reason not in CLOSED_REASONS:
            raise Invalid.about("closed_reason", f"must be {' or '.join(CLOSED_REASONS)}")
    with history.recording_refusal(intent, Event.DECISION_REFUSED, actor, decision.reason):  # noqa: SIM117
        with transaction.atomic():
            intent = transitions.lock(intent.id)
            transitions.require_version(intent, version)
            return make(intent, decision, actor=actor, by_owner=by_owner)


def make(intent: Intent, decision: Decision, *, actor: Actor, by_owner: bool) -> Decision:
    """Put an unsaved decision through the gate. The caller holds the row lock."""
    action = Action(decision.action)
    decision.evidence = gate.check(intent, action, db.now())
    decision.needs_approval = gate.needs_approval(
        intent, action, decision.evidence, by_owner=by_owner
    )
    if waiting := approvals.awaiting().filter(intent=intent).first():
        if (waiting.decided_by, waiting.action) == (actor.name, action) and decision.needs_approval:
            return waiting
        approvals.lapse([intent.id], actor=actor, reason="A later decision replaced it.")
    if action in (Action.HOLD, Action.CLOSE):
        permits.revoke(intent, actor=actor, reason=decision.reason)
    decision.intent, decision.version = intent, intent.version
    decision.status = Status.AWAITING_APPROVAL if decision.needs_approval else Status.APPLIED
    decision.save()
    if decision.needs_approval:
        _note(intent, decision, Event.APPROVAL_REQUESTED)
    else:
        _apply(intent, decision, actor)
    return decision


def approve(decision: Decision, *, actor: Actor, reason: str) -> Decision:
    service_id = decision.intent.service_id
    approvals.require_reviewer(actor, service_id=service_id, requested_by=decision.decided_by)
    reason = history.words(reason)
    with history.recording_refusal(decision.intent, Event.DECISION_REFUSED, actor, reason):  # noqa: SIM117
        with transaction.atomic():
            intent, decision = approvals.lock(decision)
            if not roles.is_member(User.objects.get(username=decision.decided_by), service_id):
                raise NotAwaitingApproval("The person who asked is no longer on the team.")
            return confirm(intent, decision, actor=actor, reason=reason)


def confirm(intent: Intent, decision: Decision, *, actor: Actor, reason: str) -> Decision:
    """Apply a waiting decision if the gate still allows it. The caller holds the row lock."""
    transitions.require_version(intent, decision.version)
    gate.check(intent, Action(decision.action), db.now())
    approvals.end_wait(decision, Status.APPLIED, actor=actor, reason=reason)
    _apply(intent, decision, Actor(decision.decided_by))
    return decision


def _apply(intent: Intent, decision: Decision, actor: Actor) -> None:
    _note(intent, decision, Event.DECIDED)
    reason = decision.reason
    match decision.action:
        case Action.MARK_ACCEPTED:
            _mark_accepted(intent, decision, actor)
        case Action.MARK_FAILED:
            transitions.mark_failed(intent, actor=actor, reason=reason)
            cases.close([intent.id])
        case Action.REPLAY | Action.RESEND_AT_RISK:
            route = Route.REPLAY if decision.action == Action.REPLAY else Route.RISK
            permits.issue(intent, route=route, decision_id=decision.id, actor=actor, reason=reason)
            Case.objects.filter(intent=intent).update(held_until=None)
        case Action.HOLD:
            Case.objects.filter(intent=intent).update(held_until=decision.hold_until)
        case Action.CLOSE:
            why = ClosedReason(decision.closed_reason)
            transitions.close_in_doubt(intent, why=why, actor=actor, reason=reason)
            cases.close([intent.id])
        case Action.REOPEN:
            mistaken = intent.decisions.filter(action=Action.MARK_ACCEPTED).latest("id")
            transitions.back_to_unknown(intent, event=Event.REOPENED, actor=actor, reason=reason)
            Case.objects.filter(intent=intent).update(
                disregard_evidence_through=mistaken.evidence_id
            )


def _mark_accepted(intent: Intent, decision: Decision, actor: Actor) -> None:
    assert decision.evidence is not None
    was_failed = not intent.in_doubt
    result = Verdict.accepted(provider_id=decision.evidence.provider_id).result()
    transitions.accept(
        intent, result={**result, "declared": True}, actor=actor, reason=decision.reason
    )
    if was_failed:
        incidents.after_acceptance(intent, actor=actor, previous_state=State.FAILED)


def _note(intent: Intent, decision: Decision, event: Event) -> None:
    evidence = decision.evidence
    history.record(
        intent,
        event,
        Actor(decision.decided_by),
        decision.reason,
        decision=decision.id,
        action=decision.action,
        approved_by=decision.approved_by,
        evidence=evidence and evidence.id,
        finding=evidence and evidence.finding,
        source=evidence and evidence.source,
    )
