"""Which intent holds each key now, and releasing a key so that a new intent can take it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import orjson
from django.db import transaction
from django.utils import timezone

from ledger import db, history
from ledger.actors import Actor
from ledger.formats import durations
from ledger.intake.deduplication import sameness
from ledger.intake.names import By
from ledger.intake.submissions import Submission
from ledger.models import Alias, Event, Intent
from ledger.models.fields import Result
from ledger.states import ClosedReason, State


class Holders:
    """A cache of keys' holders for one call. A whole batch's are fetched together."""

    def __init__(self, submissions: Sequence[Submission]) -> None:
        self._cache: dict[tuple[int, str], Intent | None] = {}
        self._fetch([(s, key) for s in submissions for key in (s.key, s.name.longer_key) if key])

    def of(self, submission: Submission, key: str) -> Intent | None:
        """None if the key is free for this submission."""
        holder = self._holder(submission, key) if key else None
        # Most repeats come soon, and need no look at the database's clock.
        soon = timezone.now() + timedelta(hours=1)
        if holder and _why_free(holder, submission, soon):
            return None if _why_free(holder, submission, db.now()) else holder
        return holder

    def free(self, submission: Submission, key: str, actor: Actor) -> None:
        """Before a key that `of` found free is used again."""
        holder = self._cache.pop((submission.channel.id, key), None)
        if holder and holder.key != key:
            Alias.objects.filter(channel=holder.channel_id, key=key, intent=holder.id).delete()
        elif holder:
            _release_key(holder, submission, actor)

    def clear_cache(self) -> None:
        self._cache.clear()

    def _holder(self, submission: Submission, key: str) -> Intent | None:
        if (submission.channel.id, key) not in self._cache:
            self._fetch([(submission, key)])
        return self._cache[submission.channel.id, key]

    def _fetch(self, wanted: Sequence[tuple[Submission, str]]) -> None:
        if not wanted:
            return
        channels = {s.channel.id: s.channel for s, _ in wanted}
        keys = [
            {"channel_id": s.channel.id, "key": key, "may_be_alias": s.is_compared}
            for s, key in wanted
        ]
        self._cache |= dict.fromkeys((s.channel.id, key) for s, key in wanted)
        for row in db.run("key_holders", size=len(keys), wanted=orjson.dumps(keys).decode()):
            key, holder = row.pop("wanted_key"), row_of(row)
            holder.channel = channels[holder.channel_id]
            self._cache[holder.channel_id, key] = holder


def row_of(columns: dict[str, Any]) -> Intent:
    """With only the columns that a repeat needs."""
    hashes = {n: columns[n] and columns[n].hex() for n in ("fingerprint", "content_hash")}
    return Intent(**columns | hashes | {"result": Result.read(columns["result"])})


@transaction.atomic
def _release_key(holder: Intent, submission: Submission, actor: Actor) -> None:
    holder = Intent.objects.select_for_update(no_key=True).get(id=holder.id)
    if holder.holds_key and (why := _why_free(holder, submission, db.now())):
        within = _repeat_within(submission)
        seconds = within and within.total_seconds()
        history.record(holder, Event.KEY_RELEASED, actor, why, repeat_within=seconds)
        Intent.objects.filter(id=holder.id).update(holds_key=False)


def _why_free(holder: Intent, submission: Submission, now: datetime) -> str:
    """Why the holder's key may name a new row. Empty if it may not."""
    if holder.window_has_passed(now):
        return "The duplicate window has passed."
    if holder.in_doubt or holder.settled_at is None:
        return ""
    if (within := _repeat_within(submission)) and holder.settled_at + within <= now:
        return f"The same content is a repeat for {durations.in_words(within)} only."
    by = submission.name.by
    cannot_vary = by in (By.KEY_FROM, By.CLIENTS_HASH) or submission.channel.is_callers
    if cannot_vary and holder.state == State.FAILED and holder.refusal_was_handed:
        return "" if holder.bars_twins else "Its refusal was handed to its caller, who asked again."
    never_left = holder.state != State.ACCEPTED and not holder.cleared_through
    # A row that a person called the same action stands for one that did leave.
    never_left &= holder.closed_reason != ClosedReason.SAME_ACTION
    if by == By.KEY_FROM and never_left and sameness.is_correction(holder, submission):
        return "It was never accepted, and a corrected payload has the same key."
    return ""


def _repeat_within(submission: Submission) -> timedelta | None:
    """The period that replaces the duplicate window for this submission's key, if any."""
    by = submission.name.by
    # Where the caller cannot choose the key, it cannot shorten the key's life either.
    if by == By.KEY_FROM:
        return None
    is_of_content = by in (By.CALL, By.CLIENTS_HASH)
    return submission.sent.repeat_within or (
        submission.channel.repeat_within if is_of_content else None
    )
