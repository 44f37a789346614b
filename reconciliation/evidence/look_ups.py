"""Asking a provider's records about rows in doubt. Only one sure match settles a row."""

from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, timedelta
from itertools import takewhile
from uuid import UUID

from django.db import transaction

from ledger import db, transitions
from ledger.access import roles
from ledger.actors import Actor
from ledger.models import Channel, Intent, Route
from ledger.providers.kit.records import Found, RateLimited, Reader
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import calls
from ledger.states import State
from ledger.workers import shutdown
from reconciliation.decisions import auto_replay
from reconciliation.evidence import findings, look_up_requests, proof
from reconciliation.evidence import look_up_schedule as schedule
from reconciliation.models import Evidence, Finding, LookUp, Origin
from reconciliation.standing import steps
from reconciliation.standing.known import Standing

LOOK_UP = Actor.policy("look_up")
ROWS_PER_ROUND = 500
ROUND_SECONDS = 20
# A scan that has begun may run on for this long after its round should have ended.
SCAN_SECONDS = 60
PERSON_WAITS_SECONDS = 15
REQUEST_SECONDS = 10
LONGEST_WAIT_SECONDS = 3600
# A worker goes from round to round for this long, unless it must wait longer than the sweep would.
STINT_SECONDS, LONGEST_PAUSE_SECONDS = 60, 2


def run_rounds(channel_id: int) -> None:
    """Round after round. Waiting for the sweep between two would waste what the provider allows."""
    ends = Deadline.after(STINT_SECONDS)
    while (pause := run_due(channel_id)) is not None and not ends.has_passed:
        db.release()
        if pause > LONGEST_PAUSE_SECONDS or shutdown.stopping.wait(pause):
            return


def run_due(channel_id: int) -> float | None:
    """One round. If it left rows that are due, returns the seconds until the next may begin."""
    channel = Channel.objects.get(id=channel_id)
    with schedule.lease(channel) as lease:
        if not lease.is_ours:
            return None
        ids = list(schedule.due_in_order(channel).values_list("pk", flat=True)[:ROWS_PER_ROUND])
        ends = Deadline.after(ROUND_SECONDS + SCAN_SECONDS)
        is_whole = _round(channel, ids, lease, LOOK_UP, ends)
    return None if is_whole and len(ids) < ROWS_PER_ROUND else lease.then_wait.total_seconds()


def check_now(intent: Intent, *, actor: Actor) -> bool:
    """Returns False if the provider cannot be asked just now. The row is then next in line."""
    roles.require_member(actor, intent.service_id)
    steps.require(Standing(intent), steps.Step.LOOK_UP, steps.Role.of(actor, intent.service))
    with schedule.lease(intent.channel) as lease:
        ends = Deadline.after(PERSON_WAITS_SECONDS)
        if lease.is_ours and _round(intent.channel, [intent.id], lease, actor, ends):
            return True
    first_in_line = {"channel": intent.channel, "due_at": intent.created_at, "was_asked_for": True}
    LookUp.objects.update_or_create(intent=intent, defaults=first_in_line)
    return False


def _round(
    channel: Channel, ids: Sequence[UUID], lease: schedule.Lease, actor: Actor, ends: Deadline
) -> bool:
    """Returns whether every row was looked up."""
    # Read before any page is: a result says nothing about an attempt that ended after it.
    found_rows = Intent.objects.prefetch_related("attempts__permit", "evidence", "look_up").in_bulk(
        ids
    )
    intents = [found_rows[intent_id] for intent_id in ids]
    if not intents:
        return True
    for intent in intents:
        intent.channel = channel
    started, time_up = db.now(), Deadline.after(ROUND_SECONDS)
    spans = [look_up_requests.span(intent) for intent in intents]
    since = min(s for s, _ in spans)
    until = min(max(u for _, u in spans), started + look_up_requests.CLOCK_SLACK)
    reader = Reader(channel.adapter.look_ups_per_second, REQUEST_SECONDS, since, until, ends)
    in_time = takewhile(lambda _: not (time_up.has_passed or shutdown.stopping.is_set()), intents)
    wanted = (
        (intent, bool(actor.person) or _was_asked_for(intent) or _is_worth_asking(intent))
        for intent in in_time
    )
    done, any_failed, any_recovered = 0, False, False
    try:
        with closing(look_up_requests.ask_all(wanted, reader)) as answers:
            for intent, found in answers:
                _record(intent, found, actor=actor, started=started)
                done += 1
                any_failed |= look_up_requests.has_failed(found)
                any_recovered |= _has_recovered(intent, found)
    except RateLimited as limit:
        lease.then_wait = timedelta(seconds=min(limit.seconds, LONGEST_WAIT_SECONDS))
    if any_recovered and not any_failed:
        schedule.start_again(channel)
    elif any_failed:
        schedule.keep_probing(channel)
    return done == len(intents)


def _was_asked_for(intent: Intent) -> bool:
    return hasattr(intent, "look_up") and intent.look_up.was_asked_for


def _has_recovered(intent: Intent, found: Found | None) -> bool:
    had_failed = hasattr(intent, "look_up") and intent.look_up.has_failed
    return had_failed and found is not None and not look_up_requests.has_failed(found)


def _is_worth_asking(intent: Intent) -> bool:
    """After a resend at risk was accepted, the records may yet show the first copy too."""
    was_risked = any(a.permit and a.permit.route == Route.RISK for a in intent.attempts.all())
    return intent.state == State.UNKNOWN or (
        intent.state == State.ACCEPTED and was_risked and intent.has_payload
    )


@transaction.atomic
def _record(asked: Intent, found: Found | None, *, actor: Actor, started: datetime) -> None:
    intent = transitions.lock(asked.id)
    if found:
        matches = list({match.provider_id: match for match in reversed(found.matches)}.values())
        if len(matches) == 1 or intent.state == State.ACCEPTED:
            proof.record(intent, matches, origin=Origin.LOOK_UP, source=found.source, actor=actor)
        elif asked.state != State.IN_FLIGHT:
            step = _without_proof(asked, found, [match.provider_id for match in matches], started)
            by = auto_replay.POLICY if actor is LOOK_UP and intent.channel.auto_replay else actor
            is_empty = not (matches or found.doubt) or found.doubt.startswith(
                look_up_requests.NO_NEWS
            )
            findings.add_look_up(intent, step, actor=by, is_empty=is_empty)
            if not matches:
                auto_replay.consider(intent)
    _schedule_next(intent, found)


def _without_proof(asked: Intent, found: Found, ids: list[str], started: datetime) -> Evidence:
    last_call = max((a.ended_at or a.lease_until for a in asked.attempts.all()), default=None)
    note = found.doubt
    if ids:
        note = f"Several records match, so it may have happened more than once: {', '.join(ids)}."
    elif not note and last_call and started < last_call + asked.channel.guarantee.look_up_lag:
        note = "Nothing yet, but it is too soon for the provider's records to be complete."
    return Evidence(
        after_attempt=asked.attempt_count,
        finding=Finding.INCONCLUSIVE if note else Finding.NOTHING_FOUND,
        several_matches=bool(ids),
        origin=Origin.LOOK_UP,
        source=found.source,
        note=calls.scrub(note, [], 1000),
    )


def _schedule_next(intent: Intent, found: Found | None) -> None:
    look_up = LookUp.objects.filter(intent=intent).first()
    if look_up is None:
        return
    look_up.done, look_up.was_asked_for = look_up.done + (found is not None), False
    look_up.has_failed = look_up_requests.has_failed(found)
    if look_up.has_failed and schedule.is_probed(intent):
        # Probes must not use up the row's look-ups.
        look_up.done = min(look_up.done, schedule.MAX_LOOK_UPS - 1)
    is_wanted = intent.is_unresolved or (_is_worth_asking(intent) and not intent.incidents.exists())
    can_help = intent.channel.adapter.has_look_up or auto_replay.may_yet_act(intent)
    if is_wanted and can_help and look_up.done < schedule.MAX_LOOK_UPS:
        look_up.due_at = db.now() + schedule.gap(intent.channel, look_up.done)
        look_up.save()
    else:
        look_up.delete()
