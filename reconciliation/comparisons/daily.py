"""Comparing a channel, day by day, with the records that its provider lists."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from django.db import transaction
from django.db.models import Max, Min, QuerySet
from django.db.models.functions import Coalesce, Least, Now

from ledger import db, history
from ledger.access import roles
from ledger.actors import Actor
from ledger.errors import Conflict
from ledger.formats import documents
from ledger.models import Channel, Event, History, Intent
from ledger.models.history import ROUTINE
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.records import Listed, LookUpFailed, NotAllowed, RateLimited, Reader
from ledger.providers.kit.transport.deadline import Deadline
from reconciliation.comparisons import comparing, recording
from reconciliation.comparisons.sends import Source
from reconciliation.errors import NoLookUp
from reconciliation.evidence import look_up_schedule, look_ups, provider_events
from reconciliation.evidence.look_up_requests import CLOCK_SLACK
from reconciliation.files import columns, tables
from reconciliation.files.readings import Record
from reconciliation.models import DailyComparison, Discrepancy, Import

POLICY = Actor.policy("comparison")
DAY = timedelta(days=1)
AFTER_A_FAILURE = timedelta(minutes=15)
LONGEST_SECONDS = 1800


class Agreement(NamedTuple):
    daily: DailyComparison
    # None until something has been compared.
    agrees_through: datetime | None
    unexplained: int


def agreement(channel: Channel) -> Agreement | None:
    if not channel.adapter.listed_kinds:
        return None
    daily = DailyComparison.objects.filter(channel=channel).first() or _first(channel)
    unexplained = Discrepancy.objects.unexplained().filter(channel=channel)
    earliest = unexplained.aggregate(at=Min(Coalesce("at", "found_at")))["at"]
    through = min(daily.through, earliest or daily.through)
    return Agreement(daily, through if through > daily.since else None, unexplained.count())


def due() -> QuerySet[DailyComparison]:
    return DailyComparison.objects.filter(next_at__lte=Now())


def run_due() -> None:
    listed = [c for c in Channel.objects.filter(retired=False) if c.adapter.listed_kinds]
    DailyComparison.objects.bulk_create(map(_first, listed), ignore_conflicts=True)
    due().exclude(channel__in=listed).update(next_at=Now() + DAY)
    for daily in due().select_related("channel"):
        try:
            _compare(daily.channel, POLICY)
        except Conflict:
            continue


def compare_now(channel: Channel, *, actor: Actor) -> tuple[Import, comparing.Comparison]:
    """The next day that has not been compared, or what there is of it."""
    roles.require_member(actor, channel.service_id)
    if not channel.adapter.listed_kinds:
        raise NoLookUp("This channel's provider does not list its records. Import an export.")
    DailyComparison.objects.bulk_create([_first(channel)], ignore_conflicts=True)
    return _compare(channel, actor)


def after_a_restore(channels: Iterable[Channel]) -> None:
    """Call before anything is written. What the backup lacks is found at the provider."""
    latest = (model.objects.aggregate(at=Max("at"))["at"] for model in (History, *ROUTINE))
    backed_up_at = max(filter(None, latest), default=db.now())
    listed = [channel for channel in channels if channel.adapter.listed_kinds]
    DailyComparison.objects.bulk_create(map(_first, listed), ignore_conflicts=True)
    DailyComparison.objects.update(
        since=Least("since", backed_up_at),
        through=Least("through", backed_up_at),
        next_at=Now() + timedelta(minutes=1),
    )


def _first(channel: Channel) -> DailyComparison:
    """Whatever came before the channel's first row is not the ledger's to account for."""
    now = db.now()
    rows = Intent.objects.filter(channel=channel, state="accepted").order_by("id")
    since = max(rows.values_list("created_at", flat=True).first() or now, now - DAY)
    return DailyComparison(channel=channel, since=since, through=since, next_at=now + DAY)


def _compare(channel: Channel, actor: Actor) -> tuple[Import, comparing.Comparison]:
    own = DailyComparison.objects.filter(channel=channel)
    with look_up_schedule.lease(channel) as lease:
        if not lease.is_ours:
            raise Conflict("The provider's records are being read already. Try again in a moment.")
        daily, now = own.get(), db.now()
        # A little more than a day, so that a run that starts late leaves no sliver for another.
        until = min(now, daily.through + DAY + timedelta(hours=2))
        # Periods overlap, so that an attempt at the edge of one lies within the next.
        since = max(daily.since, daily.through - channel.lease - CLOCK_SLACK)
        try:
            reader = _reader(channel, since - CLOCK_SLACK, until + CLOCK_SLACK)
            records, cautions = _list(channel, reader), _take_later_failures(channel, reader)
        except (LookUpFailed, NotConfigured, RateLimited) as failure:
            problem = str(failure)
            if isinstance(failure, RateLimited):
                seconds = min(failure.seconds, look_ups.LONGEST_WAIT_SECONDS)
                problem, lease.then_wait = "It asked Onceward to wait.", timedelta(seconds=seconds)
            own.update(problem=problem, next_at=Now() + AFTER_A_FAILURE)
            raise Conflict(f"The provider's records could not be read. {problem}") from None
    kinds = set(channel.adapter.listed_kinds)
    source = Source(
        records, (since, until), kinds, one_id_a_send=True, is_listed=True, cautions=cautions
    )
    comparison = comparing.compare(channel, source)
    with transaction.atomic():
        file = Import.objects.create(
            channel=channel,
            filename=f"{channel.adapter.label}'s records",
            sha256=hashlib.sha256(repr(records).encode()).hexdigest(),
            uploaded_by=actor.name,
            applied_at=now,
            is_listed=True,
        )
        recording.record(file, comparison, actor=actor)
        file.save()
        words = f"{file.filename}: {recording.summary(comparison)}."
        period = comparison.figures["period"]
        history.record_for_channel(
            channel, Event.COMPARED, actor, words, sha256=file.sha256, period=period, file=file.id
        )
        own.update(through=until, problem="", next_at=now if until < now else now + DAY)
    return file, comparison


def _reader(channel: Channel, since: datetime, until: datetime) -> Reader:
    pace = (channel.adapter.look_ups_per_second, look_ups.REQUEST_SECONDS)
    return Reader(*pace, since, until, Deadline.after(LONGEST_SECONDS), shares_pages=False)


def _take_later_failures(channel: Channel, reader: Reader) -> list[str]:
    """As if each had come as an event. Returns cautions, since a key may not read events."""
    try:
        for event in channel.adapter.list_later_failures(reader):
            provider_events.take(channel, event)
    except NotAllowed as failure:
        return [f"Earlier records that have failed since could not be looked for. {failure}"]
    return []


def _list(channel: Channel, reader: Reader) -> list[Record]:
    channel.adapter.secrets()
    db.release()
    listed = islice(channel.adapter.list_records(reader), tables.MAX_ROWS + 1)
    records = [_record(line, each) for line, each in enumerate(listed, 1)]
    if len(records) > tables.MAX_ROWS:
        raise LookUpFailed(f"It has more than {tables.MAX_ROWS:,} in one day.")
    return records


def _record(line: int, listed: Listed) -> Record:
    return Record(
        line,
        identifier=documents.storable(listed.tag),
        status=listed.status,
        finding=columns.meaning(listed.status),
        recipient=listed.customer.casefold(),
        provider_id=documents.storable(listed.provider_id)[:255],
        at=listed.at,
        about=listed.about,
        amount=Decimal(listed.amount.value) if listed.amount else None,
        currency=listed.amount.currency if listed.amount else "",
    )
