"""The `auto_replay` policy. It decides through the same gate as a person, and only ever replays."""

from django.db.models import Q

from ledger import db, replay_cover
from ledger.actors import Actor
from ledger.errors import ReplayNotCovered
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import deciding
from reconciliation.models import Action, Evidence, Finding, Origin
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role

POLICY = Actor.policy("auto_replay")


def may_yet_act(intent: Intent) -> bool:
    channel = intent.channel
    if not (channel.auto_replay and intent.is_unresolved):
        return False
    try:
        replay_cover.require(intent, db.now())
    except ReplayNotCovered:
        return False
    return intent.decisions.filter(decided_by=POLICY.name).count() < channel.max_attempts


def consider(intent: Intent) -> None:
    """Call under the row lock, after a look-up. It gives way to what a person has begun."""
    if intent.state != State.UNKNOWN or not may_yet_act(intent):
        return
    known = Standing(intent, db.now())
    evidence = known.evidence
    if evidence is None or (
        evidence.is_conclusive and not _was_refused_temporarily(intent, evidence)
    ):
        return
    reason = "The look-up did not settle it, and the provider's key still covers a replay."
    role = Role(POLICY, is_member=True, is_unattended=True)
    deciding.make([known], deciding.Choice(Action.REPLAY, reason, role))


def _was_refused_temporarily(intent: Intent, evidence: Evidence) -> bool:
    """A failure to connect or a 429, which would have been retried had it come within the lease."""
    is_late_no = (evidence.origin, evidence.finding) == (Origin.LATE_ANSWER, Finding.NOT_ACCEPTED)
    latest = intent.attempts.filter(Q(status=None) | Q(status=429), number=intent.attempt_count)
    return is_late_no and latest.exists()
