"""Permits: each allows one more attempt on a row in doubt. Every caller holds the row lock."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from ledger import db, replay_cover, transitions
from ledger.actors import WORKER, Actor
from ledger.errors import ReplayNotCovered
from ledger.models import Event, Intent, Permit, Route
from ledger.states import State

# A judgement made on evidence goes stale, so a permit that waits this long is asked for again.
LIFETIME = timedelta(hours=1)


def issue(by_decision: Mapping[int, Intent], *, route: Route, actor: Actor, reason: str) -> None:
    now = db.now()
    due, permits = {}, []
    for decision_id, intent in by_decision.items():
        due_at, expires_at = now, now + LIFETIME
        if route == Route.REPLAY:
            covered = replay_cover.require(intent, now)
            due_at = max(now, covered.opens_at)
            expires_at = min(due_at + LIFETIME, covered.ends_at)
        due[intent.id] = {"due_at": due_at, "bars_twins": intent.bars_twins or actor.is_a_person}
        permit = Permit(intent=intent, route=route, decision_id=decision_id, issued_at=now)
        permit.after_attempt = intent.attempt_count
        permit.expires_at = min(expires_at, intent.expires_at or expires_at)
        permits.append(permit)
    Permit.objects.bulk_create(permits)
    intents = list(by_decision.values())
    transitions.move(intents, State.QUEUED, Event.PERMITTED, actor, reason, lambda i: due[i.id])


def live(intent: Intent) -> Permit | None:
    return intent.permits.filter(used_at=None, revoked_at=None).first()


def revoke(intent: Intent, *, actor: Actor, reason: str) -> None:
    """Return a row that is waiting on a permit to `unknown`. Any other row is left alone."""
    if intent.state == State.QUEUED and intent.in_doubt:
        transitions.void_permits([intent.id])
        transitions.back_to_unknown([intent], event=Event.PERMIT_LAPSED, actor=actor, reason=reason)


def holds_at_claim(intent: Intent, now: datetime) -> bool:
    """Check the decision again as things stand now, and revoke its permit if it fails."""
    permit = live(intent)
    if permit is None or permit.expires_at <= now:
        revoke(intent, actor=WORKER, reason="The permit expired before a worker could use it.")
        return False
    if permit.route == Route.REPLAY:
        try:
            opens_at = replay_cover.require(intent, now).opens_at
        except ReplayNotCovered as refusal:
            revoke(intent, actor=WORKER, reason=refusal.message)
            return False
        if opens_at > now:
            Intent.objects.filter(id=intent.id).update(due_at=opens_at)
            return False
    return True
