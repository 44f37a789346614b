"""A caller's own look-up: its records show an action that it performed and never reported."""

from django.db import transaction

from ledger import transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Intent
from ledger.providers.kit.verdict import Verdict
from ledger.sending import callers
from ledger.states import State
from reconciliation.errors import NotInDoubt, ProofRequired
from reconciliation.evidence import findings
from reconciliation.incidents import duplicates
from reconciliation.models import Evidence, Finding, Origin


@transaction.atomic
def found(intent: Intent, verdict: Verdict, *, actor: Actor) -> Intent:
    """It can only ever prove acceptance, so no caller can talk its way to another attempt."""
    roles.require_caller(actor, intent.service_id)
    callers.require_callers(intent.channel)
    intent = transitions.lock(intent.id)
    if intent.state == State.ACCEPTED:
        return intent
    if intent.state == State.IN_FLIGHT or not (intent.in_doubt or intent.cleared_through):
        raise NotInDoubt(f"This row is {intent.state}, so there is nothing to find.")
    if intent.withdrawn_through == intent.attempt_count:
        raise ProofRequired("An owner has reopened this row, so a person must decide it.")
    previous_state, source = intent.state, Origin.CALLER.label
    step = Evidence(intent=intent, finding=Finding.ACCEPTED, origin=Origin.CALLER, source=source)
    findings.save([step], actor=actor)
    results = {intent.id: verdict.result()}
    transitions.accept([intent], results=results, actor=actor, reason=f"Found in {source.lower()}.")
    duplicates.after_acceptance(intent, actor=actor, previous_state=previous_state)
    return intent
