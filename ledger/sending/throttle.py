"""How many calls a channel may start: concurrency, rate, pauses, and the ramp-up after one.

A circuit breaker pauses the channel, and probes it with single calls. The state is the channel's
`Flow` row. To avoid deadlocks, lock the flow before any intent that must be waited for.
"""

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction

from ledger import db, history
from ledger.access import roles
from ledger.actors import RESTORE, Actor
from ledger.db.statements import text_of
from ledger.errors import Conflict
from ledger.intake.caching import channel_cache
from ledger.models import Channel, Event, Flow
from ledger.providers.kit.verdict import Outcome, Stage, Verdict
from ledger.workers import wakeups

BREAKER = Actor.policy("pause_after")

RESTORED = "The database was restored or promoted. An admin must run `onceward recover`."
KEYS_FORGOTTEN = "The database was restored. Keys newer than the backup are forgotten."

IDLE_LOCK_TIMEOUT = "15s"
SHORTEST_PROBE_GAP = timedelta(seconds=1)
LONGEST_PROBE_GAP = timedelta(minutes=5)
# After a pause a channel starts with one call at a time and this rate, and doubles both each step.
RAMP_RATE = 10
RAMP_STEP = timedelta(seconds=2)
RAMP_STEPS = 8
# A worker that wakes late may catch up on this much of the rate at once.
BURST = timedelta(milliseconds=50)

_COLUMNS = [field.attname for field in Flow._meta.fields if field.name != "pause_reason"]


def lock(channel_id: int) -> Flow:
    [row] = db.run("lock_flow", channel_id=channel_id, idle_timeout=IDLE_LOCK_TIMEOUT)
    return _read(row)


def lock_if_free(channel_id: int) -> Flow | None:
    """It never waits, so it may be taken after intents."""
    statement = f"{text_of('lock_flow')} SKIP LOCKED"
    rows = db.query(statement, channel_id=channel_id, idle_timeout=IDLE_LOCK_TIMEOUT)
    return _read(rows[0]) if rows else None


def _read(row: dict[str, Any]) -> Flow:
    flow = Flow.from_db("default", _COLUMNS, [row[name] for name in _COLUMNS])
    # Not by assignment, which would also cache this flow on the shared channel instance.
    Flow.channel.field.set_cached_value(flow, channel_cache.parse(row["channel"]))
    flow.asked_at, flow.has_stalled = row["asked_at"], row["has_stalled"]
    return flow


def most_open(flow: Flow) -> int:
    """One more call may start only while fewer than this are open. A probe is not counted on."""
    if flow.paused_at or not capacity(flow, open_calls=0, now=flow.asked_at)[0]:
        return 0
    return _limits(flow, flow.asked_at)[0]


def capacity(flow: Flow, *, open_calls: int, now: datetime) -> tuple[int, datetime | None]:
    """How many calls may start now and, if none, when the clock alone will change that."""
    if flow.paused_at:
        if flow.next_probe_at is None or open_calls:
            return 0, None
        return (1, None) if flow.next_probe_at <= now else (0, flow.next_probe_at)
    concurrency, rate = _limits(flow, now)
    free = max(0, concurrency - open_calls)
    if rate is None or not free:
        return free, None
    slot = _next_slot(flow, now)
    if slot > now:
        return 0, slot
    return min(free, 1 + math.floor((now - slot).total_seconds() * rate)), None


def consume_rate(flow: Flow, *, calls: int, now: datetime) -> None:
    _, rate = _limits(flow, now)
    if rate:
        flow.next_slot_at = _next_slot(flow, now) + timedelta(seconds=calls / rate)
        flow.save(update_fields=["next_slot_at"])


def uncounted(flow: Flow, verdicts: Iterable[Verdict]) -> list[bool]:
    """Which of these leave their rows waiting, with no attempt counted against them.

    Once `pause_after` rows have met bad credentials, the fault is known to be the channel's. That
    covers the calls that were already open, and every probe.
    """
    limit, count, flags = flow.channel.pause_after, flow.refusals_in_a_row, []
    has_stopped = flow.paused_at is not None
    for verdict in verdicts:
        has_stopped = has_stopped or count >= limit
        flags.append(bool(limit) and has_stopped and verdict.blames_credentials)
        count = _refusals_after(count, verdict)
    return flags


def update_breaker(flow: Flow, verdicts: Iterable[tuple[Verdict, bool]]) -> None:
    """Count unknowns and refused credentials, and pause or resume. The flag marks a probe."""
    before = flow.unknowns_in_a_row, flow.refusals_in_a_row
    for verdict, is_probe in verdicts:
        flow.refusals_in_a_row = _refusals_after(flow.refusals_in_a_row, verdict)
        is_up = verdict.outcome == Outcome.ACCEPTED or verdict.stage == Stage.OWN_ERROR
        if verdict.outcome == Outcome.UNKNOWN and not is_up:
            flow.unknowns_in_a_row += 1
        elif verdict.status is not None or is_up:
            flow.unknowns_in_a_row = 0
        if flow.next_probe_at and is_probe:
            if is_up:
                _resume(flow, BREAKER, "A probe was accepted.")
            else:
                flow.probes += 1
                _schedule_probe(flow)
        elif not flow.paused_at and (reason := _reason_to_pause(flow, verdict)):
            _pause(flow, BREAKER, reason)
            _schedule_probe(flow)
    if (flow.unknowns_in_a_row, flow.refusals_in_a_row) != before:
        flow.save(update_fields=["unknowns_in_a_row", "refusals_in_a_row"])


def _refusals_after(count: int, verdict: Verdict) -> int:
    """Only the provider's answer resets the count, so a hasty resume fails no more rows."""
    if verdict.blames_credentials:
        return count + 1
    was_let_in = verdict.outcome == Outcome.REFUSED and verdict.status and not verdict.temporary
    return 0 if was_let_in or verdict.outcome == Outcome.ACCEPTED else count


def _reason_to_pause(flow: Flow, verdict: Verdict) -> str:
    limit, refusals = flow.channel.pause_after, flow.refusals_in_a_row
    if 0 < limit <= flow.unknowns_in_a_row:
        return f"{flow.unknowns_in_a_row} outcomes in a row were unknown."
    if 0 < limit <= refusals and verdict.blames_credentials:
        calls = "A call" if refusals == 1 else f"{refusals} calls in a row"
        return f"{calls} failed on the channel's credentials. {verdict.error}".strip()
    return ""


@transaction.atomic
def pause(channel: Channel, *, actor: Actor, reason: str) -> Flow:
    """A person's pause sends no probes, and lasts until a person resumes."""
    roles.require_member(actor, channel.service_id, or_admin=True)
    flow = lock(channel.id)
    _pause(flow, actor, history.validate_text(reason))
    return flow


@transaction.atomic
def resume(channel: Channel, *, actor: Actor, reason: str) -> Flow:
    roles.require_member(actor, channel.service_id, or_admin=True)
    reason = history.validate_text(reason)
    flow = lock(channel.id)
    if flow.known_database != db.identity():
        raise Conflict(RESTORED)
    if flow.paused_at:
        _resume(flow, actor, reason)
    return flow


def pause_if_restored(flow: Flow, identity: str) -> bool:
    """In a database that may have lost commits, a queued row may already have been sent.

    `identity` is this database's identity.
    """
    is_restored = flow.known_database != identity
    if is_restored and (flow.paused_at is None or flow.next_probe_at):
        _pause(flow, RESTORE, RESTORED)
    return is_restored


def require_recovery(flow: Flow) -> None:
    """Stop the channel until `mark_recovered`, even where PostgreSQL shows no sign of a restore."""
    flow.known_database = ""
    flow.save(update_fields=["known_database"])


def mark_recovered(flow: Flow, *, actor: Actor, reason: str, is_whole: bool) -> None:
    """Take this database for the channel's own. `is_whole` says that it lost no commit."""
    flow.known_database = db.identity()
    flow.save(update_fields=["known_database"])
    history.record_for_channel(flow.channel, Event.RECOVERED, actor, reason, is_whole=is_whole)
    if not is_whole:
        flow.may_hold_repeats = True
        _pause(flow, actor, KEYS_FORGOTTEN)
    elif flow.paused_by == RESTORE.name and not flow.may_hold_repeats:
        _resume(flow, actor, reason)


def _pause(flow: Flow, actor: Actor, reason: str) -> None:
    flow.paused_at = flow.paused_at or db.now()
    flow.paused_by, flow.pause_reason = actor.name, reason
    flow.next_probe_at, flow.probes = None, 0
    flow.save()
    history.record_for_channel(flow.channel, Event.PAUSED, actor, reason)


def _resume(flow: Flow, actor: Actor, reason: str) -> None:
    flow.paused_at = flow.next_probe_at = None
    flow.paused_by = flow.pause_reason = ""
    flow.unknowns_in_a_row, flow.resumed_at, flow.may_hold_repeats = 0, db.now(), False
    flow.save()
    history.record_for_channel(flow.channel, Event.RESUMED, actor, reason)
    wakeups.notify_after_commit(flow.channel_id)


def _schedule_probe(flow: Flow) -> None:
    first = min(max(flow.channel.retry_delay, SHORTEST_PROBE_GAP), LONGEST_PROBE_GAP)
    flow.next_probe_at = db.now() + min(first * 2 ** min(flow.probes, 10), LONGEST_PROBE_GAP)
    flow.save()


def _limits(flow: Flow, now: datetime) -> tuple[int, float | None]:
    concurrency, rate = flow.channel.concurrency, flow.channel.rate_limit
    steps = max(0, (now - flow.resumed_at) // RAMP_STEP) if flow.resumed_at else RAMP_STEPS
    if steps >= RAMP_STEPS:
        return concurrency, rate
    return min(concurrency, 2**steps), min(rate or math.inf, RAMP_RATE * 2**steps)


def _next_slot(flow: Flow, now: datetime) -> datetime:
    return max(flow.next_slot_at or now, now - BURST)
