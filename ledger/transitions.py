"""The transitions that happen one row at a time. Claims and answers have modules of their own.

`cancel` and `retry` are whole operations. The rest are steps for a caller that holds the row lock.
"""

from typing import Any
from uuid import UUID

from django.db import transaction

from ledger import db, history, hook, intake, roles, wakeups
from ledger.actors import SWEEP, Actor
from ledger.errors import NotCancellable, NotRetryable, ReconciliationRequired, StaleVersion
from ledger.models import Event, Intent
from ledger.states import SETTLED, ClosedReason, State


def lock(intent_id: UUID) -> Intent:
    rows = Intent.objects.select_for_update(no_key=True, of=["self"])
    return rows.select_related("channel").get(id=intent_id)


def require_version(intent: Intent, version: int) -> None:
    if version != intent.version:
        raise StaleVersion(
            f"The row has changed since version {version}. It is now {intent.state}, at version "
            f"{intent.version}. Read what changed, then decide again.",
            version=intent.version,
        )


def cancel(intent: Intent, *, actor: Actor, reason: str) -> Intent:
    roles.require_caller(actor, intent.service_id)
    reason = history.words(reason)
    with transaction.atomic():
        intent = lock(intent.id)
        if intent.closed_reason == ClosedReason.CANCELLED:
            return intent
        if intent.in_doubt or intent.state not in (State.QUEUED, State.FAILED):
            raise NotCancellable(
                f"This row is {intent.state}{' and in doubt' if intent.in_doubt else ''}. "
                "Only a queued or failed row that has certainly not left can be cancelled."
            )
        move(
            intent,
            State.CLOSED,
            Event.CANCELLED,
            actor,
            reason,
            closed_reason=ClosedReason.CANCELLED,
        )
    return intent


def retry(intent: Intent, *, actor: Actor, reason: str, version: int | None) -> Intent:
    roles.require_member(actor, intent.service_id)
    reason = history.words(reason)
    with history.recording_refusal(intent, Event.RETRY_REFUSED, actor, reason):  # noqa: SIM117
        with transaction.atomic():
            intent = lock(intent.id)
            check_retry(intent)
            if version is not None:
                require_version(intent, version)
            changes: dict[str, Any] = {"due_at": min(intent.due_at, db.now())}
            if intent.state == State.FAILED:
                changes = {"due_at": db.now(), "retried_after": intent.attempt_count}
            move(intent, State.QUEUED, Event.RETRIED, actor, reason, **changes)
    return intent


def check_retry(intent: Intent) -> None:
    if intent.state == State.UNKNOWN:
        raise ReconciliationRequired(
            "The provider may have accepted this, so a retry could send it twice. "
            "Record what you checked, then decide."
        )
    if intent.state not in (State.QUEUED, State.FAILED):
        raise NotRetryable(f"This row is {intent.state}. Only queued and failed rows are retried.")
    if intent.in_doubt:
        raise NotRetryable("A decision has already allowed one more attempt, which is waiting.")
    now = db.now()
    if intent.has_expired(now):
        raise NotRetryable("The caller said that this is no longer worth sending.")
    if intent.window_has_passed(now):
        raise NotRetryable("Its duplicate window has passed. The caller must submit it again.")
    if intent.state == State.FAILED:
        intake.refuse_open_twin(intent.service_id, intent.twin_hash)


def expire(intent: Intent) -> None:
    reason = "It was no longer worth sending."
    move(intent, State.CLOSED, Event.EXPIRED, SWEEP, reason, closed_reason=ClosedReason.EXPIRED)


def accept(intent: Intent, *, result: dict[str, Any], actor: Actor, reason: str) -> None:
    """Settle from any state, voiding a resend not yet claimed. The first result stays."""
    if intent.state == State.ACCEPTED:
        return
    was_in_doubt = intent.in_doubt
    intent.permits.filter(used_at=None, revoked_at=None).update(revoked_at=db.now())
    move(intent, State.ACCEPTED, Event.ACCEPTED, actor, reason, result=result, in_doubt=False)
    if was_in_doubt:
        hook.announce(hook.Change(hook.Kind.ACCEPTED_AFTER_DOUBT, [intent.id]))


def mark_failed(intent: Intent, *, actor: Actor, reason: str) -> None:
    move(
        intent,
        State.FAILED,
        Event.MARKED_FAILED,
        actor,
        reason,
        in_doubt=False,
        cleared_through=intent.attempt_count,
    )


def close_in_doubt(intent: Intent, *, why: ClosedReason, actor: Actor, reason: str) -> None:
    move(intent, State.CLOSED, Event.CLOSED, actor, reason, closed_reason=why)


def back_to_unknown(intent: Intent, *, event: Event, actor: Actor, reason: str) -> None:
    move(intent, State.UNKNOWN, event, actor, reason, in_doubt=True)
    hook.announce(hook.Change(hook.Kind.BECAME_UNKNOWN, [intent.id]))


def raise_version(intent: Intent) -> None:
    intent.version += 1
    intent.save(update_fields=["version"])


def move(
    intent: Intent, to: State, event: Event, actor: Actor, reason: str, **changes: Any
) -> None:
    """Write a transition. History goes first: the database looks for it before it agrees."""
    entry = history.entry(intent, event, actor, reason)
    entry.version, entry.from_state, entry.to_state = intent.version + 1, intent.state, to
    entry.save()
    changes = {
        "state": to,
        "version": entry.version,
        "settled_at": entry.at if to in SETTLED else None,
        "closed_reason": "",
        "result": None,
        **changes,
    }
    if not Intent.objects.filter(id=intent.id, version=intent.version).update(**changes):
        raise RuntimeError(f"Intent {intent.id} changed without its row lock.")
    for field, value in changes.items():
        setattr(intent, field, value)
    if to == State.QUEUED:
        wakeups.after_commit(intent.channel_id)
