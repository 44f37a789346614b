"""Settling a case in one step: a finding, and the decision that it allows.

They stay separate records, and each passes its own gate. If one is refused, neither is kept.
"""

import enum
from typing import Any

from django.db import transaction

from ledger import db, history, replay_cover, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import ReplayNotCovered
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation import cases
from reconciliation.decisions import deciding, gate
from reconciliation.errors import NotInDoubt
from reconciliation.evidence import findings
from reconciliation.models import Action, Decision, Finding, Origin


class Answer(enum.StrEnum):
    ARRIVED = "arrived"
    DID_NOT = "did_not"
    CANNOT_TELL = "cannot_tell"


_FINDINGS = {
    Answer.ARRIVED: Finding.ACCEPTED,
    Answer.DID_NOT: Finding.NOT_ACCEPTED,
    Answer.CANNOT_TELL: Finding.INCONCLUSIVE,
}


def settle(
    intent: Intent, answer: Answer, *, actor: Actor, reason: str, version: int, result: Any = None
) -> Decision | None:
    """Returns the decision, unless the case went to an owner instead."""
    roles.require_member(actor, intent.service_id)
    reason = history.words(reason)
    refusals = history.recording_refusal(intent, Event.DECISION_REFUSED, actor, reason)
    with refusals, transaction.atomic():
        row = transitions.lock(intent.id)
        transitions.require_version(row, version)
        if row.state != State.UNKNOWN:
            raise NotInDoubt(f"This row is {row.state}, so there is nothing to settle.")
        if answer == Answer.DID_NOT:
            # One click must not both overrule a finding that it arrived and send it again.
            gate.refuse_if_found_accepted(row)
        source = Origin.PERSON.label
        findings.record(row, actor=actor, finding=_FINDINGS[answer], source=source, note=reason)
        row = transitions.lock(row.id)
        if answer == Answer.CANNOT_TELL:
            cases.escalate(row, actor=actor, reason=reason)
            return None
        has_arrived = answer == Answer.ARRIVED
        decision = deciding.decide(
            row,
            actor=actor,
            action=Action.MARK_ACCEPTED if has_arrived else way_to_send_again(row),
            reason=reason,
            version=row.version,
            result=result if has_arrived else None,
        )
        if decision.action == Action.MARK_FAILED:
            transitions.retry(row, actor=actor, reason=reason, version=None)
        return decision


def way_to_send_again(intent: Intent) -> Action:
    """A replay where the key still holds, since that is safe even if the finding is wrong."""
    try:
        replay_cover.require(intent, db.now())
    except ReplayNotCovered:
        # Marking it failed would take an approval too, and leave the sending to a third step.
        return Action.RESEND_AT_RISK if intent.channel.is_critical else Action.MARK_FAILED
    return Action.REPLAY
