"""Taking evidence back. A row that was settled on it is in doubt again."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import prefetch_related_objects

from ledger import db, history, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation.cases import opening
from reconciliation.decisions import deciding
from reconciliation.evidence import findings
from reconciliation.incidents import duplicates
from reconciliation.models import Action, Evidence, Withdrawal
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, require_withdrawal


@transaction.atomic
def withdraw(step: Evidence, *, actor: Actor, reason: str) -> Evidence:
    """Safe to repeat. The first reason stays."""
    roles.require_member(actor, step.intent.service_id)
    reason = history.validate_text(reason)
    withdraw_all([step], actor=actor, reason=reason)
    return Evidence.objects.get(id=step.id)


def withdraw_all(steps: Sequence[Evidence], *, actor: Actor, reason: str) -> int:
    """One step for each row, in the caller's transaction. Returns how many are in doubt again."""
    locked = {intent.id: intent for intent in transitions.lock_all(s.intent_id for s in steps)}
    steps = list(Evidence.objects.filter(id__in=[step.id for step in steps], withdrawal=None))
    if not steps:
        return 0
    intents = [locked[step.intent_id] for step in steps]
    prefetch_related_objects(intents, "attempts")
    role = Role.of(actor, intents[0].service)
    rows = list(zip(Standing.of_many(intents), steps, strict=True))
    for known, step in rows:
        require_withdrawal(known, step, role)
    unaccepted = [known.intent.id for known, step in rows if known.acceptance_rests_on(step)]
    unfailed = [known.intent for known, step in rows if known.failure_rests_on(step)]
    unclosed = [known.intent for known, step in rows if known.closing_rests_on(step)]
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
    findings.void_pending_decisions(intents, actor=actor, reason="Evidence was withdrawn.")
    unproven = _doubt_again(unfailed, actor, reason)
    transitions.back_to_unknown(unclosed, event=Event.PROOF_WITHDRAWN, actor=actor, reason=reason)
    reopening = Standing.of_many(transitions.lock_all(unaccepted), db.now())
    deciding.make(reopening, deciding.Choice(Action.REOPEN, reason, role))
    intents = transitions.lock_all(locked)
    for intent in intents:
        if intent.state == State.FAILED:
            findings.bar_twins_if_found_accepted(intent)
    duplicates.retract_unfounded(intents, actor=actor)
    opening.sync([intent.id for intent in intents if intent.state == State.ACCEPTED])
    return (
        unproven + len(unclosed) + sum(known.intent.state == State.UNKNOWN for known in reopening)
    )


def _doubt_again(intents: Sequence[Intent], actor: Actor, reason: str) -> int:
    # A row that has lost its content or its key can never go again, so it needs no case.
    rows = [i for i in intents if not i.in_doubt and i.holds_key and not i.erased_at]
    transitions.doubt_every_attempt([intent for intent in intents if intent.in_doubt])
    transitions.back_to_unknown(rows, event=Event.PROOF_WITHDRAWN, actor=actor, reason=reason)
    return len(rows)
