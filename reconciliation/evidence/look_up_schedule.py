"""When rows are looked up, and the lease that lets one worker at a time ask a provider."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from ledger import db
from ledger.models import Channel, Intent
from reconciliation.models import Case, LookUp, LookUpTurn

SHORTEST_GAP = timedelta(seconds=1)
LONGEST_FIRST_GAP = timedelta(minutes=1)
LONGEST_GAP = timedelta(hours=2)
# About two days of asking. "Check now" works after that too.
MAX_LOOK_UPS = 36
# While a provider's records cannot be read, one row asks this often, for this long.
PROBE_GAP, PROBED_FOR = timedelta(minutes=5), timedelta(days=2)
# If a worker dies holding the lease, this is how long the channel waits.
LEASE = timedelta(seconds=10)


def is_automatic(channel: Channel) -> bool:
    return channel.adapter.has_look_up or channel.auto_replay


def start(intent_ids: Sequence[UUID]) -> None:
    """For rows that have become unknown. One that is back from a replay keeps its backoff."""
    intents = Intent.objects.filter(id__in=intent_ids).prefetch_related("channel")
    if watched := [intent for intent in intents if is_automatic(intent.channel)]:
        now, known = db.now(), LookUp.objects.in_bulk(intent_ids)
        for intent in watched:
            look_up = known.get(intent.id) or LookUp(intent=intent, channel=intent.channel)
            look_up.due_at = now + gap(intent.channel, look_up.done)
            known[intent.id] = look_up
        LookUp.objects.bulk_create(
            known.values(),
            update_conflicts=True,
            unique_fields=["intent"],
            update_fields=["due_at"],
        )


def start_for_channel(channel: Channel) -> None:
    """For unknown rows that were there before their channel could settle them."""
    waiting = Intent.objects.filter(channel=channel, state="unknown", look_up=None)
    if is_automatic(channel):
        start(list(waiting.values_list("id", flat=True)))


def gap(channel: Channel, done: int) -> timedelta:
    first = min(max(channel.retry_delay, SHORTEST_GAP), LONGEST_FIRST_GAP)
    return min(first * (1 << min(done, 20)), LONGEST_GAP)


def channels_due() -> list[int]:
    busy = LookUpTurn.objects.filter(free_at__gt=Now()).values("channel")
    due = LookUp.objects.filter(channel=OuterRef("pk"), due_at__lte=Now())
    free = Channel.objects.exclude(id__in=busy)
    return list(free.filter(Exists(due)).values_list("id", flat=True))


def due_in_order(channel: Channel) -> QuerySet[LookUp]:
    """The least asked first, so that a new row does not wait behind those that were not found."""
    due = LookUp.objects.filter(channel=channel, due_at__lte=Now())
    return due.order_by("-was_asked_for", "done", "due_at")


def keep_probing(channel: Channel) -> None:
    """After look-ups that failed. The backoff alone would notice a recovery hours late."""
    failed = LookUp.objects.filter(channel=channel, has_failed=True)
    if not failed.filter(due_at__lte=Now() + PROBE_GAP).exists():
        recent = failed.filter(intent__in=_probed().values("intent"))
        first = recent.order_by("due_at").values("pk")[:1]
        LookUp.objects.filter(pk__in=first).update(due_at=Now() + PROBE_GAP)


def is_probed(intent: Intent) -> bool:
    return _probed().filter(intent=intent).exists()


def _probed() -> QuerySet[Case]:
    return Case.objects.of_doubt().filter(opened_at__gt=Now() - PROBED_FOR)


def start_again(channel: Channel) -> None:
    """The records can be read again, so the rows that got no answer start their backoff afresh."""
    failed = LookUp.objects.filter(channel=channel, has_failed=True)
    free = failed.select_for_update(skip_locked=True).values("pk")
    with transaction.atomic():
        LookUp.objects.filter(pk__in=free).update(has_failed=False, done=0, due_at=Now())


@dataclass
class Lease:
    is_ours: bool
    then_wait: timedelta


@contextmanager
def lease(channel: Channel) -> Iterator[Lease]:
    LookUpTurn.objects.get_or_create(channel=channel, defaults={"free_at": Now()})
    turns = LookUpTurn.objects.filter(channel=channel)
    ends_at, is_over = db.now() + LEASE, threading.Event()
    is_ours = bool(turns.filter(free_at__lte=Now()).update(free_at=ends_at))
    taken = Lease(is_ours, timedelta(seconds=1 / channel.adapter.look_ups_per_second))
    if is_ours:
        threading.Thread(target=_renew, args=(channel, ends_at, is_over), daemon=True).start()
    try:
        yield taken
    finally:
        is_over.set()
        if is_ours:
            turns.update(free_at=Now() + taken.then_wait)


def _renew(channel: Channel, ends_at: datetime, is_over: threading.Event) -> None:
    """A round may be long, and the lease is short so that a dead worker's soon expires."""
    while not is_over.wait(LEASE.total_seconds() / 3):
        with suppress(*db.UNAVAILABLE):
            later = db.now() + LEASE
            if LookUpTurn.objects.filter(channel=channel, free_at=ends_at).update(free_at=later):
                ends_at = later
        db.release()
