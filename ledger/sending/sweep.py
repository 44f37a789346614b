"""The sweep: ending expired leases, and expiring queued rows and permits. Many may run at once."""

from uuid import UUID

from django.db import transaction

from ledger import db, permits, transitions
from ledger.actors import SWEEP
from ledger.sending import answers
from ledger.states import ClosedReason, State
from ledger.workers import heartbeats


def is_needed() -> bool:
    return bool(_with_expired_leases() or db.run("expired_queued"))


def sweep() -> None:
    for channel_id in _with_expired_leases():
        answers.expire_leases(channel_id)
    for row in db.run("expired_queued"):
        _expire(row["id"])
    heartbeats.beat(heartbeats.SWEEP)


def _with_expired_leases() -> list[int]:
    return [row["channel_id"] for row in db.run("poll_channels") if row["has_expired_leases"]]


@transaction.atomic
def _expire(intent_id: UUID) -> None:
    intent, now = transitions.lock(intent_id), db.now()
    if intent.state != State.QUEUED:
        return
    if not intent.in_doubt:
        if intent.has_expired(now):
            reason = "It was no longer worth sending."
            transitions.close([intent], why=ClosedReason.EXPIRED, actor=SWEEP, reason=reason)
    elif (permit := permits.live(intent)) and permit.expires_at <= now:
        permits.revoke(intent, actor=SWEEP, reason="The permit expired before it was used.")
