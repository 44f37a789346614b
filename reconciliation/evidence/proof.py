"""A provider's own proof of acceptance, from a look-up or an event. It settles the row at once."""

from collections.abc import Sequence
from contextlib import suppress

from ledger import transitions
from ledger.actors import Actor
from ledger.models import Intent
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.records import Match
from ledger.providers.kit.verdict import Outcome, Verdict
from ledger.sending import calls
from ledger.states import State
from reconciliation.decisions import approvals
from reconciliation.evidence import findings
from reconciliation.incidents import duplicates
from reconciliation.models import Evidence, Finding, Origin


def record(
    intent: Intent, matches: Sequence[Match], *, origin: Origin, source: str, actor: Actor
) -> None:
    """The caller holds the row lock. Proof that the ledger already has changes nothing."""
    secrets = []
    with suppress(NotConfigured):
        secrets = intent.channel.adapter.redactions()
    for match in matches:
        provider_id = calls.scrub(match.provider_id, [], 255)
        if intent.state == State.ACCEPTED and _is_known(intent, provider_id):
            continue
        previous_state = intent.state
        step = Evidence(finding=Finding.ACCEPTED, origin=origin, source=source, note="")
        step.intent, step.provider_id = intent, provider_id
        findings.save([step], actor=actor)
        approvals.lapse([intent.id], actor=actor, reason="The row was accepted.")
        result = calls.sanitise(
            Verdict.accepted(provider_id=provider_id, reply=match.reply), secrets
        ).result()
        transitions.accept(
            [intent], results={intent.id: result}, actor=actor, reason=f"Found in {source}."
        )
        duplicates.after_acceptance(intent, actor=actor, previous_state=previous_state)


def _is_known(intent: Intent, provider_id: str) -> bool:
    same = {"provider_id": provider_id} if provider_id else {}
    proven = intent.evidence.filter(
        finding=Finding.ACCEPTED, origin__in=[Origin.LOOK_UP, Origin.EVENT]
    )
    answered = intent.attempts.filter(outcome=Outcome.ACCEPTED, number__gt=intent.withdrawn_through)
    return answered.filter(**same).exists() or proven.filter(**same).exists()
