"""Settling a case in one step: a person says what they saw, and one consequence follows.

The finding and the decision stay separate records. If either is refused, neither is kept.
"""

import enum
from typing import Any, NamedTuple

from django.db import models, transaction

from ledger import db, history, transitions, twins
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation.cases import owning
from reconciliation.decisions import deciding, retrying
from reconciliation.errors import NotInDoubt
from reconciliation.evidence import findings
from reconciliation.models import Action, Evidence, Finding, Origin
from reconciliation.standing import preconditions, steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role


class Observation(models.TextChoices):
    FOUND_IT = "found_it", "I found it"
    REFUSED = "refused", "The provider says that it was refused"
    FOUND_NOTHING = "found_nothing", "I found nothing"
    COULD_NOT_CHECK = "could_not_check", "I could not check"


FINDINGS = {
    Observation.FOUND_IT: Finding.ACCEPTED,
    Observation.REFUSED: Finding.NOT_ACCEPTED,
    Observation.FOUND_NOTHING: Finding.NOTHING_FOUND,
    Observation.COULD_NOT_CHECK: Finding.INCONCLUSIVE,
}


class NextStep(enum.StrEnum):
    MARK_ACCEPTED = enum.auto()
    REPLAY = enum.auto()
    RETRY = enum.auto()
    MARK_FAILED = enum.auto()
    ASK = enum.auto()
    TO_AN_OWNER = enum.auto()
    # For an owner, who has nobody to pass it to, and chooses next.
    RECORD_ONLY = enum.auto()


class Consequence(NamedTuple):
    then: NextStep
    action: Action | None = None
    # Why no more than this follows.
    why: str = ""


def consequence(known: Standing, saw: Observation, role: Role) -> Consequence:
    """What would follow, worked out on the record as it would then be."""
    if saw == Observation.FOUND_IT:
        return Consequence(NextStep.MARK_ACCEPTED, Action.MARK_ACCEPTED)
    to_an_owner = NextStep.RECORD_ONLY if role.is_owner else NextStep.TO_AN_OWNER
    if saw == Observation.COULD_NOT_CHECK:
        return Consequence(to_an_owner)
    after = _with(known, FINDINGS[saw])
    no_replay = steps.obstacle(lambda: steps.require(after, Action.REPLAY, role))
    if saw == Observation.FOUND_NOTHING:
        why = str(no_replay or steps.approval(after, Action.REPLAY, role))
        return (
            Consequence(to_an_owner, why=why)
            if why
            else Consequence(NextStep.REPLAY, Action.REPLAY)
        )
    if barred := steps.obstacle(lambda: steps.require(after, Action.MARK_FAILED, role)):
        return Consequence(to_an_owner, why=barred.message)
    no_retry = steps.obstacle(lambda: _require_sendable(after))
    # A replay is safe even if the finding is wrong.
    action = Action.MARK_FAILED if no_replay else Action.REPLAY
    if why := steps.approval(after, action, role):
        # Marking it failed would take an approval too, and leave the sending to a third step.
        is_resend = action == Action.MARK_FAILED and not no_retry
        return Consequence(NextStep.ASK, Action.RESEND_AT_RISK if is_resend else action, why)
    if action == Action.REPLAY:
        return Consequence(NextStep.REPLAY, action)
    return Consequence(
        NextStep.MARK_FAILED if no_retry else NextStep.RETRY, action, str(no_retry or "")
    )


def settle(
    intent: Intent, saw: Observation, *, actor: Actor, reason: str, version: int, result: Any = None
) -> Consequence:
    roles.require_member(actor, intent.service_id)
    reason, role = history.validate_text(reason), Role.of(actor, intent.service)
    refusals = history.recording_refusal(intent, Event.DECISION_REFUSED, actor, reason)
    with refusals, transaction.atomic():
        row = transitions.lock(intent.id)
        transitions.require_version(row, version)
        if row.state != State.UNKNOWN:
            raise NotInDoubt(f"This row is {row.state}, so there is nothing to settle.")
        follows = consequence(Standing(row, db.now()), saw, role)
        source = Origin.PERSON.label
        findings.record(row, actor=actor, finding=FINDINGS[saw], source=source, note=reason)
        if follows.then == NextStep.TO_AN_OWNER:
            owning.escalate(row, actor=actor, reason=reason)
        if follows.action:
            deciding.decide(
                row,
                actor=actor,
                action=follows.action,
                version=transitions.lock(row.id).version,
                result=result if saw == Observation.FOUND_IT else None,
                reason=reason,
            )
        if follows.then == NextStep.RETRY:
            retrying.retry(row, actor=actor, version=None, reason=reason)
        return follows


def _with(known: Standing, finding: Finding) -> Standing:
    """New evidence ends any request."""
    step = Evidence(finding=finding, origin=Origin.PERSON, recorded_at=known.now)
    after = Standing(known.intent, known.now)
    after.unexplained, after.unresolved_twins = known.unexplained, known.unresolved_twins
    after.stand_in = known.stand_in
    after.findings, after.request = [*known.findings, step], None
    after.cases, after.record, after.decisions = known.cases, known.record, known.decisions
    return after


def _require_sendable(known: Standing) -> None:
    preconditions.retry_once_failed(known)
    twins.refuse_unresolved(known.unresolved_twins)
