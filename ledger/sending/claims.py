"""Claiming due rows. The claim is committed before any byte leaves."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction

from ledger import db, permits, transitions
from ledger.access import payloads
from ledger.actors import WORKER, Actor
from ledger.intake.submissions import Submission
from ledger.models import Channel, Flow, Intent
from ledger.providers.kit import environment
from ledger.providers.kit.transport import deadline
from ledger.sending import stalls, throttle
from ledger.states import State
from ledger.workers import semaphores

# Small enough that workers share a busy channel: one calls while another is in the database.
AT_ONCE = 32
UNLIMITED_BYTES = 2**62
# When a claim can take nothing, it postpones up to this many rows that block the queue.
POSTPONE_AT_ONCE = 256
# A row is brought back when its twin moves on. The longest wait is for one that was locked then.
POSTPONE_LONGEST, POSTPONE_BRIEFLY = timedelta(minutes=15), timedelta(seconds=1)


@dataclass(frozen=True)
class Claim:
    channel: Channel
    intent_id: UUID
    number: int
    tries: int
    reference: str
    created_at: datetime
    payload_sha256: str
    body: str = field(repr=False)
    # On this machine's clock for deadlines, and never later than the lease in the database.
    lease_ends: float
    is_probe: bool
    # False if a refusal would use up a permit, or the row might expire before its next attempt.
    can_wait: bool = False
    traceparent: str = ""
    # As they were when the attempt's account was recorded.
    secrets: environment.CachedValues = field(default_factory=environment.cached_values, repr=False)
    # What it holds of the memory limit: a large payload's size, and 0 for any other.
    large_bytes: int = 0
    key_since: int = 1


@dataclass(frozen=True)
class Claimed:
    claims: list[Claim]
    # When to look again if nothing else happens first. None: nothing is waiting on the clock.
    again_in_seconds: float | None
    # The size of the next row, if nothing was claimed because it did not fit.
    needs_bytes: int = 0
    # Every row that was due was taken, and there was room for more.
    has_caught_up: bool = False


@environment.cached()
def claim(channel_id: int, *, worker: str, most_bytes: int = UNLIMITED_BYTES) -> Claimed:
    """Claim as many due rows as the channel may start now. Only large ones count as bytes.

    It looks only at the head of the queue, so its locks and reads do not grow with what waits.
    """
    with transaction.atomic(durable=True):
        channel_flow = throttle.lock(channel_id)
        if channel_flow.channel.is_callers:
            return Claimed([], None)
        started = deadline.now()
        [backlog] = db.run("backlog", channel_id=channel_id)
        now, next_due_at = backlog["now"], backlog["next_due_at"]
        if next_due_at is None or next_due_at > now:
            return Claimed([], _seconds(now, next_due_at))
        if throttle.pause_if_restored(channel_flow, backlog["database"]):
            return Claimed([], None)
        capacity, again_at = throttle.capacity(
            channel_flow, open_calls=backlog["open_calls"], now=now
        )
        if not capacity:
            return Claimed([], _seconds(now, again_at))
        due = db.run("queue_head", channel_id=channel_id, now=now, most=min(capacity, AT_ONCE))
        ids, in_doubt = [row["id"] for row in due], [row["id"] for row in due if row["in_doubt"]]
        permitted = _permitted(channel_flow.channel, in_doubt, now)
        params = _claim_params(channel_flow.channel, ids, permitted, now, most_bytes)
        rows = db.run("claim", **_claimant(worker), **params)
        if rows and rows[0]["intent_id"] is None:
            return Claimed([], 0, needs_bytes=rows[0]["first_large_bytes"])
        bodies = payloads.bodies(row["intent_id"] for row in rows) if rows else {}
        claims = _claims(channel_flow, rows, bodies, started)
        _after_claiming(channel_flow, len(claims), now)
        passed_over = set(ids) - {each.intent_id for each in claims}
        most = len(passed_over) if claims else POSTPONE_AT_ONCE
        has_moved = bool(passed_over) and _defer_blocked_rows(channel_id, passed_over, most, now)
    if not claims:
        # What is left at the head is locked, or its twin is being claimed.
        return Claimed([], 0 if has_moved or len(permitted) < len(in_doubt) else 0.2)
    is_full = backlog["open_calls"] + len(claims) >= channel_flow.channel.concurrency
    has_caught_up = len(claims) == len(due) < min(capacity, AT_ONCE)
    return Claimed(claims, None if is_full else 0, has_caught_up=has_caught_up)


@environment.cached()
def claim_new(submission: Submission, intent_id: UUID, *, worker: str) -> Claim | None:
    """A row that this transaction recorded, if it may start now and would overtake nothing."""
    flow = throttle.lock_if_free(submission.channel.id)
    # A worker may have a secret that this process lacks.
    if not flow or flow.channel.is_callers or not flow.channel.destination()[0]:
        return None
    lease_ends = deadline.now() + flow.channel.lease.total_seconds()
    if not (row := _claim_new(flow, intent_id, _claimant(worker), may_overtake=False)):
        return None
    return Claim(
        channel=flow.channel,
        intent_id=intent_id,
        number=1,
        tries=1,
        reference=submission.reference,
        created_at=row["created_at"],
        payload_sha256=submission.payload_sha256,
        body=submission.body,
        lease_ends=lease_ends,
        is_probe=False,
        can_wait=submission.expires_at is None,
        traceparent=submission.traceparent,
    )


def claim_for_caller(
    flow: Flow, intent_id: UUID, *, actor: Actor, claim_sha256: str, is_new: bool = False
) -> datetime | None:
    """When its lease ends, if the row could be claimed. The flow's lock is held.

    `is_new` says that this transaction recorded it.
    """
    claimant = _claimant(actor.name, actor, claim_sha256)
    if is_new and (row := _claim_new(flow, intent_id, claimant, may_overtake=True)):
        return row["claimed_at"] + flow.channel.lease
    [backlog] = db.run("backlog", channel_id=flow.channel_id)
    is_won = _claim_one(flow, intent_id, backlog, **claimant)
    return backlog["now"] + flow.channel.lease if is_won else None


def _claim_new(
    flow: Flow, intent_id: UUID, claimant: dict[str, Any], *, may_overtake: bool
) -> dict[str, datetime] | None:
    """The usual case, in one statement. Whatever it leaves is for the full checks."""
    if not (most_open := throttle.most_open(flow)):
        return None
    params: dict[str, Any] = claimant | _destination(flow.channel)
    rows = db.run(
        "claim_new",
        id=intent_id,
        known_database=flow.known_database,
        most_open=most_open,
        may_overtake=may_overtake,
        lease=flow.channel.lease,
        **params,
    )
    if not rows:
        return None
    _after_claiming(flow, 1, rows[0]["claimed_at"])
    return rows[0]


def _claim_one(
    flow: Flow, intent_id: UUID, backlog: dict[str, Any], **claimant: Any
) -> list[dict[str, Any]]:
    """The same checks and statement as a worker's claim."""
    now = backlog["now"]
    if throttle.pause_if_restored(flow, backlog["database"]):
        return []
    if not throttle.capacity(flow, open_calls=backlog["open_calls"], now=now)[0]:
        return []
    permitted = _permitted(flow.channel, [intent_id], now)
    params: dict[str, Any] = claimant | _claim_params(flow.channel, [intent_id], permitted, now)
    rows = db.run("claim", **params)
    if not rows:
        transitions.stop_overtaken(Intent.objects.filter(id=intent_id), actor=WORKER)
    _after_claiming(flow, len(rows), now)
    return rows


def _claimant(worker: str, actor: Actor = WORKER, claim_sha256: str = "") -> dict[str, Any]:
    names = {"worker": worker, "actor": actor.name}
    return names | {"claim_sha256": claim_sha256, "is_routine": actor.is_routine}


def _after_claiming(flow: Flow, calls: int, now: datetime) -> None:
    if calls:
        throttle.consume_rate(flow, calls=calls, now=now)
        stalls.clear(flow)


def _defer_blocked_rows(channel_id: int, passed_over: set[UUID], most: int, now: datetime) -> bool:
    """Stop or postpone what cannot go, so that the next claim does not read it. True if any."""
    stopped = transitions.stop_overtaken(Intent.objects.filter(id__in=passed_over), actor=WORKER)
    postponed = db.run(
        "postpone_blocked",
        channel_id=channel_id,
        most=most,
        now=now,
        longest=POSTPONE_LONGEST,
        briefly=POSTPONE_BRIEFLY,
    )
    return bool(postponed or stopped)


def _claim_params(
    channel: Channel,
    ids: list[UUID],
    permitted: list[UUID],
    now: datetime,
    most_bytes: int = UNLIMITED_BYTES,
) -> dict[str, Any]:
    return {
        **_destination(channel),
        "ids": db.array(ids),
        "permitted": db.array(permitted),
        "now": now,
        "most_bytes": most_bytes,
        "small_bytes": semaphores.SMALL_PAYLOAD_BYTES,
        "lease_until": now + channel.lease,
    }


def _destination(channel: Channel) -> dict[str, Any]:
    account, address = channel.destination()
    return {
        "channel_id": channel.id,
        "account": account,
        "address": address,
        "guarantee": channel.guarantee.terms.model_dump_json(),
    }


def _seconds(now: datetime, until: datetime | None) -> float | None:
    return None if until is None else (until - now).total_seconds()


def _permitted(channel: Channel, ids: list[UUID], now: datetime) -> list[UUID]:
    """Those of these rows that wait on a permit which still holds."""
    if not ids:
        return []
    rows = Intent.objects.filter(id__in=ids, in_doubt=True).prefetch_related("attempts")
    locked = rows.select_for_update(no_key=True, skip_locked=True)
    waiting = [row for row in locked if row.state == State.QUEUED and row.due_at <= now]
    for intent in waiting:
        intent.channel = channel
    return [intent.id for intent in waiting if permits.holds_at_claim(intent, now)]


def _claims(
    channel_flow: Flow, rows: list[dict[str, Any]], bodies: dict[UUID, str], started: float
) -> list[Claim]:
    channel = channel_flow.channel
    lease_ends = started + channel.lease.total_seconds()
    is_probe = channel_flow.paused_at is not None
    common: dict[str, Any] = {"channel": channel, "lease_ends": lease_ends, "is_probe": is_probe}
    for row in rows:
        del row["first_large_bytes"]
    return [Claim(body=bodies[row["intent_id"]], **common | row) for row in rows]
