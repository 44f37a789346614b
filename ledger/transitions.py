"""Moving intents between states. Claims, answers and permits have modules of their own.

`cancel` is a whole operation. The rest are steps for a caller that holds the rows'
locks, and take one row or many.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from operator import attrgetter
from typing import Any
from uuid import UUID

import orjson
from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from ledger import db, doubt_hook, history, limits, twins
from ledger.access import roles
from ledger.actors import SWEEP, Actor
from ledger.encryption import ciphertext
from ledger.errors import NotCancellable, NotRetryable, ReconciliationRequired, StaleVersion
from ledger.models import Event, Intent, Permit
from ledger.models.fields import Result
from ledger.states import NEVER_DUE, SETTLED, Awaits, ClosedReason, State
from ledger.workers import wakeups

_MOVED = (
    "id",
    "state",
    "version",
    "in_doubt",
    "cleared_through",
    "retried_after",
    "due_at",
    "bars_twins",
    "withdrawn_through",
    "awaits",
    "resembles",
    "is_second",
)


def lock(intent_id: UUID) -> Intent:
    rows = Intent.objects.select_for_update(no_key=True, of=["self"])
    return rows.select_related("channel").get(id=intent_id)


def lock_all(intent_ids: Iterable[UUID]) -> list[Intent]:
    """In one order for everyone, so that two callers cannot deadlock."""
    rows = Intent.objects.select_for_update(no_key=True).filter(id__in=intent_ids)
    return list(rows.order_by("id").prefetch_related("channel"))


def require_version(intent: Intent, version: int) -> None:
    if version != intent.version:
        raise StaleVersion(
            f"The row has changed since version {version}. It is now {intent.state}, at version "
            f"{intent.version}. Read what changed, then decide again.",
            version=intent.version,
        )


def cancel(intent: Intent, *, actor: Actor, reason: str) -> Intent:
    roles.require_caller(actor, intent.service_id)
    if actor.person is None:
        roles.refuse_reserved(intent.channel)
    reason = history.validate_text(reason)
    with transaction.atomic():
        intent = lock(intent.id)
        if intent.closed_reason == ClosedReason.CANCELLED:
            return intent
        check_cancel(intent)
        close([intent], why=ClosedReason.CANCELLED, actor=actor, reason=reason)
    return intent


def check_cancel(intent: Intent) -> None:
    if not intent.has_not_left:
        raise NotCancellable(
            f"This row is {intent.state}{' and in doubt' if intent.in_doubt else ''}. "
            "Only a queued or failed row that has certainly not left can be cancelled."
        )
    if intent.state == State.FAILED and intent.bars_twins:
        raise NotCancellable("A finding says that the provider accepted this after all.")


def check_retry(intent: Intent, now: datetime) -> None:
    """What the row alone says. Its evidence, holds and twins may say more."""
    if intent.state == State.UNKNOWN:
        raise ReconciliationRequired(
            "The provider may have accepted this, so a retry could send it twice. "
            "Record what you checked, then decide."
        )
    if intent.state not in (State.QUEUED, State.FAILED):
        raise NotRetryable(f"This row is {intent.state}. Only queued and failed rows are retried.")
    if intent.awaits:
        raise NotRetryable("It waits for approval, and a retry does not give that.")
    if intent.in_doubt:
        raise NotRetryable("A decision has already allowed one more attempt, which is waiting.")
    if intent.state == State.FAILED and intent.refusal_was_handed:
        raise NotRetryable(
            "Its caller was handed the refusal, and may have done it another way. Only the caller "
            "can send it again."
        )
    if intent.erased_at:
        raise NotRetryable("Its content has been erased.")
    if intent.has_expired(now):
        raise NotRetryable("The caller said that this is no longer worth sending.")
    if intent.window_has_passed(now):
        raise NotRetryable("Its duplicate window has passed. The caller must submit it again.")


def hand_refusal(intent: Intent, *, actor: Actor) -> None:
    """Record that a door passed this refusal to its caller, so that no person retries it."""
    if not intent.refusal_was_handed:
        intent.refusal_was_handed = True
        Intent.objects.filter(id=intent.id).update(refusal_was_handed=True)
        history.record(intent, Event.HANDED, actor)
        doubt_hook.moved([intent.id])


def requeue(
    intents: Sequence[Intent], *, actor: Actor, reason: str, despite: UUID | None = None
) -> None:
    """For rows that have passed `check_retry`. A failed row gets its automatic attempts anew."""
    now = db.now()

    def changes(intent: Intent) -> dict[str, Any]:
        if intent.state == State.FAILED:
            return {"due_at": now, "retried_after": intent.attempt_count, "bars_twins": True}
        return {"due_at": min(intent.due_at, now)}

    detail = {"despite": despite} if despite else {}
    move(intents, State.QUEUED, Event.RETRIED, actor, reason, changes, **detail)


def stop_retry(intent: Intent, *, actor: Actor, reason: str) -> None:
    """Return a row that was marked failed, and whose retry is still waiting, to `failed`."""
    if intent.state == State.QUEUED and intent.cleared_through and not intent.in_doubt:
        move([intent], State.FAILED, Event.RETRY_STOPPED, actor, reason, lambda _: {})


def accept(
    intents: Sequence[Intent], *, results: Mapping[UUID, dict[str, Any]], actor: Actor, reason: str
) -> None:
    """Settle from any state, voiding a resend not yet claimed. The first result stays."""
    intents = [intent for intent in intents if intent.state != State.ACCEPTED]
    in_doubt = [intent.id for intent in intents if intent.in_doubt]
    void_permits(in_doubt)

    def changes(intent: Intent) -> dict[str, Any]:
        result = results[intent.id]
        if intent.erased_at:
            kept = result.keys() - Result.CONTENT
            result = {name: result[name] for name in kept} | {"reply": "", "erased": True}
        bars_twins = (
            intent.bars_twins or intent.state == State.FAILED or bool(intent.cleared_through)
        )
        return {"result": result, "in_doubt": False, "bars_twins": bars_twins}

    move(intents, State.ACCEPTED, Event.ACCEPTED, actor, reason, changes)
    for intent in intents:
        _take_amount_from_reply(intent)
    stop_overtaken(twins.of_all(intents), actor=actor)


def _take_amount_from_reply(intent: Intent) -> None:
    """As `answer.sql` does for an attempt's own answer."""
    adapter, reply = intent.channel.adapter, (intent.result or {}).get("reply")
    is_wanted = (intent.amount is None or intent.gist_is_content) and not intent.is_sensitive
    if is_wanted and reply and adapter.amount_at:
        with suppress(orjson.JSONDecodeError):
            if told := adapter.amount_of(orjson.loads(reply)):
                row = Intent.objects.filter(id=intent.id)
                row.update(amount=told.value, currency=told.currency, gist_is_content=True)


def stop_overtaken(rows: QuerySet[Intent], *, actor: Actor) -> int:
    """Cancel what was superseded, or queued on a failure that no longer holds. Ask about what
    waited behind a row that then took effect. A busy row is left to its claim.
    """
    overtaken = twins.overtaken(rows).select_for_update(no_key=True, skip_locked=True)
    for row in overtaken:
        twin = vars(row)["came_back"]
        reason = f"Intent {twin}, which this was to stand in for, may have been accepted after all."
        close([row], why=ClosedReason.CANCELLED, actor=actor, reason=reason)
    superseded = twins.superseded(rows).select_for_update(no_key=True, skip_locked=True)
    for row in superseded:
        reason = f"The same request was made again, as intent {vars(row)['superseded_by']}."
        close([row], why=ClosedReason.CANCELLED, actor=actor, reason=reason)
    behind = list(twins.waited_behind(rows).select_for_update(no_key=True, skip_locked=True))

    def changes(intent: Intent) -> dict[str, Any]:
        earlier = vars(intent)["waited_behind"]
        return {"awaits": Awaits.LOOK_ALIKE, "resembles": earlier, "due_at": NEVER_DUE}

    reason = "It waited behind a row that may have done the same action."
    move(behind, State.QUEUED, Event.ASKED_ABOUT, SWEEP, reason, changes)
    return len(overtaken) + len(superseded) + len(behind)


def release(intents: Sequence[Intent], *, actor: Actor, reason: str) -> None:
    """For rows that wait for approval. A look-alike has yet to pass its channel's limits."""
    now = db.now()

    def go(intent: Intent) -> dict[str, Any]:
        is_second = intent.is_second or intent.awaits == Awaits.LOOK_ALIKE
        return {"awaits": "", "is_second": is_second, "due_at": now}

    limited = [i for i in intents if i.awaits == Awaits.LOOK_ALIKE and i.channel.has_limits]
    move([i for i in intents if i not in limited], State.QUEUED, Event.RELEASED, actor, reason, go)
    for intent in sorted(limited, key=attrgetter("channel_id")):
        if awaits := limits.exceeded(intent.channel, intent.caller, intent.units, intent.id):
            _ask_about_a_limit(intent, Awaits(awaits), actor)
        else:
            move([intent], State.QUEUED, Event.RELEASED, actor, reason, go)


def _ask_about_a_limit(intent: Intent, awaits: Awaits, actor: Actor) -> None:
    changes = {"awaits": awaits, "is_second": True}
    move([intent], State.QUEUED, Event.ASKED_ABOUT, actor, f"{awaits.label}.", lambda _: changes)


def mark_failed(intents: Sequence[Intent], *, actor: Actor, reason: str) -> None:
    def changes(intent: Intent) -> dict[str, Any]:
        return {"in_doubt": False, "cleared_through": intent.attempt_count, "bars_twins": False}

    move(intents, State.FAILED, Event.MARKED_FAILED, actor, reason, changes)


def close(intents: Sequence[Intent], *, why: ClosedReason, actor: Actor, reason: str) -> None:
    # Each reason that leaves no doubt has an event of its own name.
    event = Event(why) if why in Event.values else Event.CLOSED

    def changes(intent: Intent) -> dict[str, Any]:
        may_have_arrived = intent.in_doubt or intent.state == State.FAILED
        return {"closed_reason": why, "bars_twins": intent.bars_twins and may_have_arrived}

    move(intents, State.CLOSED, event, actor, reason, changes)
    stop_overtaken(twins.of_all([intent for intent in intents if intent.in_doubt]), actor=actor)


def back_to_unknown(intents: Sequence[Intent], *, event: Event, actor: Actor, reason: str) -> None:
    """A row that was not in doubt loses whatever had settled it."""
    cleared = {i.id: i for i in intents if i.has_not_left}
    replies = {i: (i.result or {}).get("reply", "") for i in intents if i.state == State.ACCEPTED}

    def changes(intent: Intent) -> dict[str, Any]:
        if intent.state == State.ACCEPTED:
            return {"in_doubt": True, "withdrawn_through": intent.attempt_count}
        if intent.id in cleared:
            # Its caller may have been told `failed`, and may act on that after the case is closed.
            return {"in_doubt": True, "cleared_through": 0, "bars_twins": True}
        return {"in_doubt": True}

    move(intents, State.UNKNOWN, event, actor, reason, changes)
    # Only the result had it, and that is gone.
    for intent, reply in replies.items():
        intent.attempts.filter(stored_reply=None).update(stored_reply=reply)
    for intent in cleared.values():
        stop_overtaken(twins.of(intent), actor=actor)
    doubt_hook.announce(
        doubt_hook.Change(doubt_hook.Kind.BECAME_UNKNOWN, [intent.id for intent in intents])
    )


def doubt_every_attempt(intents: Sequence[Intent]) -> None:
    """For rows that are in doubt already, when what cleared their earlier attempts is withdrawn."""
    Intent.objects.filter(id__in=[intent.id for intent in intents]).update(cleared_through=0)


def void_permits(intent_ids: Sequence[UUID]) -> None:
    live = Permit.objects.filter(intent__in=intent_ids, used_at=None, revoked_at=None)
    live.update(revoked_at=Now())


def bar_twins(intent: Intent, *, barred: bool) -> None:
    """For a failed row that a finding says was accepted, until someone decides."""
    intent.bars_twins = barred
    Intent.objects.filter(id=intent.id).update(bars_twins=barred)
    if barred:
        stop_overtaken(twins.of(intent), actor=SWEEP)
        doubt_hook.announce(doubt_hook.Change(doubt_hook.Kind.NO_LONGER_FAILED, [intent.id]))
    doubt_hook.moved([intent.id])


def raise_version(intents: Sequence[Intent]) -> None:
    """Make any decision or form that saw the earlier version stale."""
    Intent.objects.filter(id__in=[intent.id for intent in intents]).update(version=F("version") + 1)
    for intent in intents:
        intent.version += 1


def move(
    intents: Sequence[Intent],
    to: State,
    event: Event,
    actor: Actor,
    reason: str,
    changes: Callable[[Intent], dict[str, Any]],
    **detail: Any,
) -> None:
    """Write a transition and its history, for rows whose locks are held."""
    if not intents:
        return
    were_failed = [intent.id for intent in intents if intent.state == State.FAILED]
    rows: list[dict[str, Any]] = [
        {name: getattr(intent, name) for name in _MOVED}
        | {"closed_reason": "", "result": None, **changes(intent)}
        for intent in intents
    ]
    moved = db.run(
        "move",
        size=len(rows),
        rows=orjson.dumps([r | {"result": Result.stored(r["result"])} for r in rows]).decode(),
        ids=db.array(intent.id for intent in intents),
        to=to.value,
        settles=to in SETTLED,
        event=event.value,
        actor=actor.name,
        reason=ciphertext.encrypt_text(reason),
        detail=orjson.dumps(detail | actor.credential).decode(),
    )
    if len(moved) != len(intents):
        raise RuntimeError("An intent changed without its row lock.")
    for intent, row in zip(intents, rows, strict=True):
        vars(intent).update(row, state=to, version=intent.version + 1, **moved[0])
    if to != State.CLOSED:
        doubt_hook.announce(doubt_hook.Change(doubt_hook.Kind.NO_LONGER_FAILED, were_failed))
    doubt_hook.moved([intent.id for intent in intents], by=actor.name)
    if to == State.QUEUED:
        for channel_id in {intent.channel_id for intent in intents}:
            wakeups.notify_after_commit(channel_id)
