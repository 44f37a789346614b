"""Taking evidence back. A row that was settled on it is in doubt again."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import prefetch_related_objects

from ledger import history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Forbidden
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation.decisions import deciding, gate
from reconciliation.errors import NotWithdrawable, TooEarly
from reconciliation.evidence import findings
from reconciliation.incidents import duplicates
from reconciliation.models import Action, Evidence, Finding, Status, Withdrawal


@transaction.atomic
def withdraw(step: Evidence, *, actor: Actor, reason: str) -> Evidence:
    """Safe to repeat. The first reason stays."""
    roles.require_member(actor, step.intent.service_id)
    reason = history.words(reason)
    if not step.is_a_persons_word:
        raise NotWithdrawable("This is the provider's own word, so nobody can withdraw it.")
    withdraw_all([step], actor=actor, reason=reason)
    return Evidence.objects.get(id=step.id)


def withdraw_all(steps: Sequence[Evidence], *, actor: Actor, reason: str) -> int:
    """One step for each row, in the caller's transaction. Returns how many are in doubt again."""
    locked = {intent.id: intent for intent in transitions.lock_all(s.intent_id for s in steps)}
    steps = list(Evidence.objects.filter(id__in=[step.id for step in steps], withdrawal=None))
    intents = [locked[step.intent_id] for step in steps]
    Withdrawal.objects.bulk_create(
        Withdrawal(evidence_id=step.id, reason=reason, withdrawn_by=actor.name) for step in steps
    )
    transitions.raise_version(intents)
    history.write(
        history.entry(
            locked[step.intent_id],
            Event.EVIDENCE_WITHDRAWN,
            actor,
            reason,
            evidence=step.id,
            finding=step.finding,
            source=step.source,
        )
        for step in steps
    )
    findings.unsettle(intents, actor=actor, reason="Evidence was withdrawn.")
    prefetch_related_objects(intents, "case", "evidence", "attempts", "decisions")
    reopened = _reopen([i for i in intents if _has_lost_its_acceptance(i)], actor, reason)
    unproven = _doubt_again([i for i in intents if _has_lost_its_proof(i)], actor, reason)
    for intent in intents:
        if intent.state == State.FAILED:
            findings.bar_twins_if_found_accepted(intent)
    duplicates.retract_unfounded(intents, actor=actor)
    return reopened + unproven


def _has_lost_its_acceptance(intent: Intent) -> bool:
    if not intent.is_declared or gate.provider_proved_acceptance(intent):
        return False
    return not any(
        step.finding == Finding.ACCEPTED and gate.counts(intent, step)
        for step in intent.evidence.all()
    )


def _has_lost_its_proof(intent: Intent) -> bool:
    """Whether a decision to mark it failed is left with no finding of "not accepted"."""
    if intent.state in (State.ACCEPTED, State.CLOSED) or not intent.cleared_through:
        return False
    steps = {step.id: step for step in intent.evidence.all()}
    proven = {
        step.after_attempt
        for step in steps.values()
        if step.finding == Finding.NOT_ACCEPTED and not step.is_withdrawn
    }
    cited = [
        steps[decision.evidence_id].after_attempt
        for decision in intent.decisions.all()
        if decision.action == Action.MARK_FAILED
        and decision.status == Status.APPLIED
        and decision.evidence_id
    ]
    return max(cited, default=0) not in proven


def _reopen(intents: Sequence[Intent], actor: Actor, reason: str) -> int:
    if intents and not roles.is_owner(roles.require_person(actor), intents[0].service_id):
        raise Forbidden(
            "An acceptance rests on this, so withdrawing it reopens a row. "
            "Only one of the service's owners can do that."
        )
    deciding.make(intents, deciding.Choice(Action.REOPEN, reason, actor, by_owner=True))
    return sum(intent.state == State.UNKNOWN for intent in intents)


def _doubt_again(intents: Sequence[Intent], actor: Actor, reason: str) -> int:
    if any(intent.state == State.IN_FLIGHT for intent in intents):
        raise TooEarly("A retry that rests on this is being sent. Withdraw it when that has ended.")
    # A row that has lost its content or its key can never go again, so it needs no case.
    rows = [i for i in intents if not i.in_doubt and i.holds_key and not i.erased_at]
    transitions.doubt_every_attempt([intent for intent in intents if intent.in_doubt])
    transitions.back_to_unknown(rows, event=Event.PROOF_WITHDRAWN, actor=actor, reason=reason)
    return len(rows)
