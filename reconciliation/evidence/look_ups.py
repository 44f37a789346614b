"""Asking a provider's records about rows in doubt. Only one sure match settles a row."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from ledger import db, transitions
from ledger.access import payloads, roles
from ledger.actors import Actor
from ledger.models import Channel, Intent, Route
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.records import Found, LookUpFailed, Query, RateLimited, Reader
from ledger.providers.kit.transport.deadline import Deadline
from ledger.sending import calls
from ledger.states import State
from ledger.workers import shutdown
from reconciliation.decisions import auto_replay
from reconciliation.errors import NoLookUp, NotInDoubt
from reconciliation.evidence import findings, proof
from reconciliation.evidence import look_up_schedule as schedule
from reconciliation.models import Evidence, Finding, LookUp, Origin

logger = logging.getLogger(__name__)

LOOK_UP = Actor("policy:look_up")
ROWS_PER_ROUND = 500
ROUND_SECONDS = 20
# A scan that has begun may run on for this long after its round should have ended.
SCAN_SECONDS = 60
PERSON_WAITS_SECONDS = 15
REQUEST_SECONDS = 10
LONGEST_WAIT_SECONDS = 3600
# The provider's clock is not ours.
CLOCK_SLACK = timedelta(minutes=5)
_FAILED, _NOT_OFFERED = _NO_NEWS = "The look-up failed.", "The provider offers no look-up."


def run_due(channel_id: int) -> None:
    due = LookUp.objects.filter(channel=channel_id, due_at__lte=Now()).order_by("due_at")
    channel = Channel.objects.get(id=channel_id)
    with schedule.turn(channel) as turn:
        if turn.is_ours:
            ids = list(due.values_list("pk", flat=True)[:ROWS_PER_ROUND])
            _round(channel, ids, turn, LOOK_UP, Deadline.after(ROUND_SECONDS + SCAN_SECONDS))


def check_now(intent: Intent, *, actor: Actor) -> bool:
    """Returns False if the provider cannot be asked just now. The row is then next in line."""
    roles.require_member(actor, intent.service_id)
    if not intent.channel.adapter.has_look_up:
        raise NoLookUp("This channel's provider has no records that Onceward can ask.")
    if not intent.has_payload:
        raise NoLookUp("This row's content has been erased.")
    if not hasattr(intent, "case"):
        raise NotInDoubt(f"This row is {intent.state} and has never been in doubt.")
    with schedule.turn(intent.channel) as turn:
        ends = Deadline.after(PERSON_WAITS_SECONDS)
        if turn.is_ours and _round(intent.channel, [intent.id], turn, actor, ends):
            return True
    first_in_line = {"channel": intent.channel, "due_at": intent.created_at, "was_asked_for": True}
    LookUp.objects.update_or_create(intent=intent, defaults=first_in_line)
    return False


def _round(
    channel: Channel, ids: Sequence[UUID], turn: schedule.Turn, actor: Actor, ends: Deadline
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
    spans = [_span(intent) for intent in intents]
    since, until = min(s for s, _ in spans), min(max(u for _, u in spans), started + CLOCK_SLACK)
    reader = Reader(channel.adapter.look_ups_per_second, REQUEST_SECONDS, since, until, ends)
    for intent in intents:
        if time_up.has_passed or shutdown.stopping.is_set():
            return False
        was_asked_for = actor.person or (
            hasattr(intent, "look_up") and intent.look_up.was_asked_for
        )
        try:
            found = _ask(intent, reader) if was_asked_for or _is_worth_asking(intent) else None
        except RateLimited as limit:
            turn.then_wait = timedelta(seconds=min(limit.seconds, LONGEST_WAIT_SECONDS))
            return False
        _record(intent, found, actor=actor, started=started)
    return True


def _span(intent: Intent) -> tuple[datetime, datetime]:
    attempts = list(intent.attempts.all())
    first, last = attempts[0].claimed_at, attempts[-1].lease_until
    if intent.restored_at:
        # It may have gone at any time until then.
        first, last = intent.created_at, max(last, intent.restored_at)
    return first - CLOCK_SLACK, last + intent.channel.settle_time + CLOCK_SLACK


def _is_worth_asking(intent: Intent) -> bool:
    """After a resend at risk was accepted, the records may yet show the first copy too."""
    was_risked = any(a.permit and a.permit.route == Route.RISK for a in intent.attempts.all())
    return intent.state == State.UNKNOWN or (
        intent.state == State.ACCEPTED and was_risked and intent.has_payload
    )


def _ask(intent: Intent, reader: Reader) -> Found:
    adapter = intent.channel.adapter
    if not adapter.has_look_up:
        return Found("This channel's settings", doubt=_NOT_OFFERED)
    suggested = [attempt.provider_id for attempt in intent.attempts.all()]
    suggested += [step.provider_id for step in intent.evidence.all()]
    # By id, the records of an accepted row would show only the copy that is already known.
    ids = [] if intent.state == State.ACCEPTED else sorted(set(suggested) - {""})[:5]
    body = payloads.body(intent)
    query = Query(str(intent.id), str(intent.provider_key), ids, body, *_span(intent))
    db.release()
    try:
        adapter.secrets()
        return adapter.look_up(query, reader)
    except (LookUpFailed, NotConfigured) as failure:
        why = str(failure)
    except RateLimited:
        raise
    except Exception as error:
        logger.error("Looking up intent %s raised %s", intent.id, type(error).__name__)
        why = "The provider's answer could not be understood."
    return Found(f"{adapter.label}'s records", doubt=f"{_FAILED} {why}")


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
            is_empty = not (matches or found.doubt) or found.doubt.startswith(_NO_NEWS)
            findings.add_look_up(intent, step, actor=by, is_empty=is_empty)
            if not matches:
                auto_replay.consider(intent)
    _schedule_next(intent, was_asked=found is not None)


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


def _schedule_next(intent: Intent, *, was_asked: bool) -> None:
    look_up = LookUp.objects.filter(intent=intent).first()
    if look_up is None:
        return
    look_up.done, look_up.was_asked_for = look_up.done + was_asked, False
    is_wanted = intent.case_is_open or (_is_worth_asking(intent) and not intent.incidents.exists())
    can_help = intent.channel.adapter.has_look_up or auto_replay.may_yet_act(intent)
    if is_wanted and can_help and look_up.done < schedule.MAX_LOOK_UPS:
        look_up.due_at = db.now() + schedule.gap(intent.channel, look_up.done)
        look_up.save()
    else:
        look_up.delete()
