"""What applied decisions do to their rows, whose locks the caller holds."""

from collections.abc import Sequence

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Greatest

from ledger import history, permits, transitions
from ledger.actors import Actor
from ledger.models import Event, Intent, Route
from ledger.providers.kit.verdict import Verdict
from ledger.states import ClosedReason, State
from reconciliation.cases import opening
from reconciliation.decisions import replacements
from reconciliation.incidents import duplicates
from reconciliation.models import SENDS, Action, Case, Decision, Evidence, Finding


def apply(decisions: Sequence[Decision], *, reply: str = "") -> None:
    """The decisions are one choice: they share their action, reason and decider."""
    if not decisions:
        return
    choice, intents = decisions[0], [decision.intent for decision in decisions]
    if choice.action == Action.HOLD:
        # So that a decision made without seeing the hold is stale.
        transitions.raise_version(intents)
    note(decisions, Event.DECIDED)
    actor, reason = choice.author, choice.reason
    rows = Intent.objects.filter(id__in=[intent.id for intent in intents])
    match choice.action:
        case Action.MARK_ACCEPTED:
            _mark_accepted(decisions, actor, reason, reply)
        case Action.MARK_FAILED:
            transitions.mark_failed(intents, actor=actor, reason=reason)
        case Action.REPLAY | Action.RESEND_AT_RISK:
            route = Route.REPLAY if choice.action == Action.REPLAY else Route.RISK
            by_decision = {decision.id: decision.intent for decision in decisions}
            permits.issue(by_decision, route=route, actor=actor, reason=reason)
        case Action.HOLD:
            Case.objects.filter(intent__in=intents).update(held_until=None)
            Case.objects.open().filter(intent__in=intents).update(held_until=choice.hold_until)
            # No claim takes a row that is not due, so a caller that comes back must wait too.
            rows.filter(state=State.QUEUED, awaits="").update(due_at=choice.hold_until)
        case Action.RELEASE:
            transitions.release(intents, actor=actor, reason=reason)
            opening.restart([intent for intent in intents if intent.awaits])
        case Action.DECLINE:
            transitions.close(intents, why=ClosedReason.DECLINED, actor=actor, reason=reason)
        case Action.SAME_ACTION:
            transitions.close(intents, why=ClosedReason.SAME_ACTION, actor=actor, reason=reason)
        case Action.CLOSE:
            transitions.close(
                intents, why=ClosedReason(choice.closed_reason), actor=actor, reason=reason
            )
        case Action.REOPEN:
            transitions.back_to_unknown(intents, event=Event.REOPENED, actor=actor, reason=reason)
            mistaken = Evidence.objects.filter(intent=OuterRef("pk"), finding=Finding.ACCEPTED)
            latest = Subquery(mistaken.order_by("-id").values("id")[:1])
            rows.update(disregard_evidence_through=Greatest("disregard_evidence_through", latest))
        case Action.REPLACE:
            for decision in decisions:
                replacements.send(decision, actor=actor)
    if choice.action in SENDS:
        opening.lift_holds(intents)


def note(decisions: Sequence[Decision], event: Event) -> None:
    history.write(
        history.entry(
            decision.intent,
            event,
            decision.author,
            decision.reason,
            decision=decision.id,
            action=decision.action,
            approved_by=decision.approved_by,
            plan=decision.plan_id,
            evidence=decision.evidence_id,
            finding=decision.evidence and decision.evidence.finding,
            source=decision.evidence and decision.evidence.source,
        )
        for decision in decisions
    )


def _mark_accepted(decisions: Sequence[Decision], actor: Actor, reason: str, reply: str) -> None:
    intents = [decision.intent for decision in decisions]
    failures = Decision.objects.filter(intent__in=intents, action=Action.MARK_FAILED)
    marked = set(failures.values_list("intent", flat=True))
    once_failed = {
        intent: State.UNKNOWN if intent.in_doubt else State.FAILED
        for intent in intents
        if not intent.in_doubt or intent.id in marked
    }
    results = {
        d.intent_id: Verdict.accepted(provider_id=d.evidence.provider_id, reply=reply).result()
        | {"declared": True}
        for d in decisions
        if d.evidence
    }
    transitions.accept(intents, results=results, actor=actor, reason=reason)
    for intent, state in once_failed.items():
        duplicates.after_acceptance(intent, actor=actor, previous_state=state)
