"""Submissions from SDKs, which invent a key for each call.

A caller that was not told the outcome comes back with the same content under a new key. So each
request is noted as unanswered in its row's own commit, and the note goes only when its caller is
about to be told. A web process that dies therefore leaves the note behind.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet

from ledger import db, transitions
from ledger.actors import Actor
from ledger.errors import Conflict, KeyReused, Refusal
from ledger.intake import forms, keys, receipts, recording, submissions, waiting
from ledger.intake.receipts import Receipt
from ledger.intake.recording import Commit, Recorded
from ledger.intake.submissions import Submission
from ledger.models import Channel, Unanswered
from ledger.states import State

# Beyond a caller's wait, for its process to finish with it.
SLACK_SECONDS = 1


class RequestInProgress(Conflict):
    code = "request_in_progress"


@dataclass(frozen=True)
class _Request:
    submission: Submission
    content_key: str
    actor: Actor
    started: float = field(default_factory=time.monotonic)

    @cached_property
    def arrived_at(self) -> datetime:
        """On the database's clock, and read only if a note makes it matter."""
        return db.now() - timedelta(seconds=time.monotonic() - self.started)

    @property
    def names(self) -> dict[str, Any]:
        channel, key = self.submission.channel, self.submission.key
        return {"channel_id": channel.id, "key": key, "content_key": self.content_key}

    def note(self, intent_id: UUID, awaited_for: timedelta | None) -> None:
        db.run("unanswered_note", intent_id=intent_id, awaited_for=awaited_for, **self.names)


def submit(
    payload: Any, *, channel: Channel, key: str | None, actor: Actor, commit: Commit
) -> tuple[Receipt, bool]:
    """Record one request and wait. Returns the receipt to answer from, and whether it repeats."""
    sent = submissions.read({"channel": channel.name, "payload": payload})
    content_key = keys.from_content(forms.opened(payload))
    submission = submissions.prepare(sent, channel=channel, key=content_key if key is None else key)
    if key is None and not channel.key_from:
        # The key that the API makes for the same payload.
        submission = replace(submission, key=keys.from_content(submission.fingerprint))
    recording.check_caller(submission, actor)
    request = _Request(submission, content_key, actor)
    recorded = _in_turn(request, commit)
    receipt, is_repeat = recording.conclude(submission, recorded, actor=actor, wait=True)

    intent_id = UUID(receipt["id"])
    if receipt["state"] == State.FAILED:
        receipt = hand_over(intent_id, actor)
    if not _tells_the_outcome(receipt):
        request.note(intent_id, None)
    # An error after the note has gone would bring its caller back to a second action.
    with suppress(*db.AWAY):
        db.run("unanswered_told", id=intent_id, topic=waiting.TOPIC)
    return receipt, is_repeat


@transaction.atomic
def hand_over(intent_id: UUID, actor: Actor) -> Receipt:
    """Under the row's lock, so that either a person retries it or its caller is told, not both."""
    intent = transitions.lock(intent_id)
    if intent.state in (State.FAILED, State.UNKNOWN):
        transitions.hand_refusal(intent, actor=actor)
    return receipts.of(intent)


def _tells_the_outcome(receipt: Receipt) -> bool:
    """An acceptance whose reply cannot be given reaches an SDK as an error, which is retried."""
    result = receipt["result"] or {}
    if receipt["state"] == State.ACCEPTED:
        return not (result.get("truncated") or result.get("erased"))
    return receipt["next_action"] not in ("wait", "do_not_resend")


def _in_turn(request: _Request, commit: Commit) -> Recorded | Refusal:
    """While an identical request is being answered, nobody can tell a repeat from a second."""
    channel = request.submission.channel
    deadline = time.monotonic() + _patience(channel).total_seconds() + SLACK_SECONDS
    while isinstance(found := commit(request.submission, partial(_place, request)), UUID):
        with waiting.seat(found, channel) as bell:
            if not bell or time.monotonic() > deadline:
                return RequestInProgress(
                    f"An identical request, intent {found}, is still being answered. "
                    "Nothing was recorded for this one, and it is safe to send again."
                )
            db.release()
            bell.wait(waiting.POLL_SECONDS)
    return found


def _place(request: _Request) -> Recorded | Refusal | UUID:
    """Its row, or the id of a row to wait for. A refusal is returned, so that its log commits."""
    submission, channel = request.submission, request.submission.channel
    db.query(
        "SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))",
        name=f"onceward unanswered {channel.id} {request.content_key}",
    )
    recorded: Recorded | Refusal | None = None
    if db.run("unanswered_any", **request.names)[0]["is_noted"]:
        try:
            recorded = recording.repeat_of(submission, actor=request.actor) or _by_its_key(request)
        except KeyReused as refusal:
            return refusal
        if recorded is None and (earlier := _by_its_content(request)):
            return earlier
    recorded = recorded or recording.record_one(submission, request.actor)
    if isinstance(recorded, Recorded) and not _tells_the_outcome(recorded.receipt):
        request.note(recorded.intent_id, _patience(channel))
    return recorded


def _by_its_content(request: _Request) -> Recorded | UUID | None:
    channel = request.submission.channel
    alike = _notes(request, channel.repeat_within or channel.duplicate_window)
    alike = alike.filter(content_key=request.content_key)
    if not (note := alike.order_by(F("awaited_until").asc(nulls_first=True), "-id").first()):
        return None
    earlier = _repeat_of(note)
    is_in_doubt = earlier.receipt["next_action"] == "do_not_resend"
    if note.awaited_until and note.awaited_until > db.now() and not is_in_doubt:
        return note.intent_id
    request.note(note.intent_id, None)
    return earlier


def _by_its_key(request: _Request) -> Recorded | None:
    """A caller's key that was taken for a repeat names that row for as long as any key would."""
    submission, channel = request.submission, request.submission.channel
    if channel.key_from or keys.is_from_content(submission.key):
        return None
    note = _notes(request, channel.duplicate_window).filter(key=submission.key).last()
    if note and note.content_key != request.content_key:
        recording.refuse_reused_key(note.intent_id, submission, request.actor)
    return _repeat_of(note) if note else None


def _notes(request: _Request, window: timedelta | None) -> QuerySet[Unanswered]:
    """Those whose row is open, in doubt, or settled within the window. None means for ever."""
    notes = Unanswered.objects.filter(channel=request.submission.channel.id)
    if window is None:
        return notes
    return notes.filter(
        Q(intent__settled_at=None)
        | Q(intent__in_doubt=True)
        | Q(intent__settled_at__gt=request.arrived_at - window)
    )


def _repeat_of(note: Unanswered) -> Recorded:
    return Recorded(note.intent_id, True, receipts.fetch(note.intent_id).receipt)


def _patience(channel: Channel) -> timedelta:
    return channel.timeout + timedelta(seconds=waiting.GRACE_SECONDS + SLACK_SECONDS)
