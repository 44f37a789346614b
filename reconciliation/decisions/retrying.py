"""Sending a failed row again, or a queued one sooner."""

from collections.abc import Sequence
from uuid import UUID

from django.db import transaction

from ledger import db, history, transitions, twins
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict, Forbidden
from ledger.models import Event, Intent
from reconciliation.cases import opening
from reconciliation.standing import steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, Step


def retry(
    intent: Intent, *, actor: Actor, reason: str, version: int | None, despite: UUID | None = None
) -> Intent:
    """`despite` names the twin that the person knows may stand in for it."""
    roles.require_member(actor, intent.service_id)
    reason, role = history.validate_text(reason), Role.of(actor, intent.service)
    refusals = history.recording_refusal(intent, Event.RETRY_REFUSED, actor, reason)
    with refusals, transaction.atomic():
        intent = transitions.lock(intent.id)
        twins.lock([intent])
        steps.require(Standing(intent, db.now()), Step.RETRY, role, despite=despite)
        if version is not None:
            transitions.require_version(intent, version)
        transitions.requeue([intent], actor=actor, reason=reason, despite=despite)
        opening.lift_holds([intent])
    return intent


def retry_all(intent_ids: Sequence[UUID], *, role: Role, reason: str) -> dict[UUID, str]:
    """For a plan, which an owner has signed. Returns why rows were left as they are."""
    intents = transitions.lock_all(intent_ids)
    twins.lock(intents)
    rows, refused = Standing.of_many(intents, db.now()), {}
    Standing.read_later_twins(rows)
    passed = []
    for known in rows:
        try:
            steps.require(known, Step.RETRY, role)
        except (Conflict, Forbidden) as refusal:
            refused[known.intent.id] = refusal.message
            continue
        passed.append(known.intent)
        if known.intent.channel.budget_per:
            # The next row must see what this one uses.
            _requeue([passed.pop()], role, reason)
    _requeue(passed, role, reason)
    return refused


def _requeue(intents: Sequence[Intent], role: Role, reason: str) -> None:
    opening.lift_holds(intents)
    transitions.requeue(intents, actor=role.actor, reason=reason)
