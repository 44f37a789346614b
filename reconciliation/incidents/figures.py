"""The figures that the dashboard, `/metrics`, reviews and alerts share."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import (
    Aggregate,
    Count,
    DateTimeField,
    DurationField,
    F,
    Func,
    IntegerField,
    Min,
    Q,
    QuerySet,
    Sum,
    Value,
)

from ledger.access import content
from ledger.actors import Actor
from ledger.formats.money import Amount
from ledger.models import Channel, Intent, Suppression
from reconciliation.models import Case

AGES = {
    "Under 15 min": timedelta(minutes=15),
    "Under 1 h": timedelta(hours=1),
    "Under 4 h": timedelta(hours=4),
    "Under 1 day": timedelta(days=1),
}
OLDER = "Older"
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


class Percentile(Aggregate):
    function = "percentile_cont"
    template = "%(function)s(%(share)s) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = DurationField()


def time_to_reconcile(share: float) -> Percentile:
    return Percentile(F("closed_at") - F("opened_at"), share=share)


@dataclass(frozen=True)
class Backlog:
    count: int
    overdue: int
    oldest: timedelta | None
    by_age: dict[str, int]


@dataclass(frozen=True)
class Reconciled:
    count: int
    without_a_person: int
    median: timedelta | None
    p95: timedelta | None

    @property
    def share_without_a_person(self) -> float | None:
        return self.without_a_person / self.count if self.count else None


@dataclass(frozen=True)
class Money:
    sums: list[Amount]
    # Rows with no amount, or with one that this reader may not see.
    left_out: int


class Subtotal(NamedTuple):
    channel_id: int
    is_content: bool
    currency: str
    total: Decimal | None
    rows: int
    with_an_amount: int


def subtotals(rows: QuerySet[Intent]) -> list[Subtotal]:
    """Kept apart as far as readers' permissions differ."""
    groups = rows.values_list("channel", "gist_is_content", "currency")
    return [Subtotal(*g) for g in groups.annotate(Sum("amount"), Count("id"), Count("amount"))]


def money(parts: list[Subtotal], actor: Actor) -> Money:
    """By currency. It counts only the amounts that `content.blank_unreadable` would leave."""
    channels = Channel.objects.filter(service__in=content.readable_services(actor), sensitive=False)
    readable = set(channels.values_list("id", flat=True))
    totals, left_out = defaultdict[str, Decimal](Decimal), sum(part.rows for part in parts)
    for part in parts:
        if part.total is not None and (part.channel_id in readable or not part.is_content):
            totals[part.currency] += part.total
            left_out -= part.with_an_amount
    # Unchecked, because a sum may be longer than any one amount can be.
    sums = [
        Amount.model_construct(value=f"{total.normalize():f}", currency=currency)
        for currency, total in sorted(totals.items())
    ]
    return Money(sums, left_out)


def backlog(cases: QuerySet[Case], now: datetime) -> Backlog:
    """Of these cases, those that are open."""
    still_open = cases.filter(closed_at=None)
    starts = [_LONG_AGO, *(now - age for age in reversed(AGES.values()))]
    counts = over_time(still_open, "opened_at", starts)[::-1]
    first = still_open.order_by("opened_at").values_list("opened_at", flat=True).first()
    return Backlog(
        count=sum(counts),
        overdue=still_open.filter(due_at__lte=now).count(),
        oldest=now - first if first else None,
        by_age=dict(zip([*AGES, OLDER], counts, strict=True)),
    )


def _reconciled() -> dict[str, Any]:
    return {
        "count": Count("pk"),
        "without_a_person": Count("pk", filter=Q(needed_a_person=False)),
        "median": time_to_reconcile(0.5),
        "p95": time_to_reconcile(0.95),
    }


def reconciled(cases: QuerySet[Case], since: datetime) -> Reconciled:
    return Reconciled(**cases.filter(closed_at__gte=since).aggregate(**_reconciled()))


def reconciled_by_channel(cases: QuerySet[Case], since: datetime) -> dict[int, Reconciled]:
    closed: Any = cases.filter(closed_at__gte=since).values("channel")
    found = {row.pop("channel"): Reconciled(**row) for row in closed.annotate(**_reconciled())}
    return defaultdict(lambda: Reconciled(0, 0, None, None), found)


def backlog_by_channel(cases: QuerySet[Case], now: datetime) -> dict[int, Backlog]:
    """What `backlog` would say of each channel, in one query."""
    starts = [_LONG_AGO, *(now - age for age in reversed(AGES.values()))]
    ages = [*AGES, OLDER]
    found: dict[int, Backlog] = defaultdict(lambda: Backlog(0, 0, None, dict.fromkeys(ages, 0)))
    groups: Any = cases.filter(closed_at=None).values_list("channel", _period("opened_at", starts))
    for channel, period, count, overdue, first in groups.annotate(
        count=Count("*"), overdue=Count("pk", filter=Q(due_at__lte=now)), first=Min("opened_at")
    ):
        so_far = found[channel]
        found[channel] = Backlog(
            count=so_far.count + count,
            overdue=so_far.overdue + overdue,
            oldest=max(so_far.oldest or timedelta(0), now - first),
            by_age=so_far.by_age | {ages[-1 - period]: count},
        )
    return found


def _period(time: str, starts: list[datetime]) -> Func:
    """The index of the period that holds this time. Far cheaper than truncating it in a zone."""
    bounds = Value(starts[1:], ArrayField(DateTimeField()))
    return Func(time, bounds, function="width_bucket", output_field=IntegerField())


def reconciled_over_time(cases: QuerySet[Case], starts: list[datetime]) -> list[Reconciled]:
    closed = cases.filter(closed_at__gte=starts[0])
    periods: Any = closed.values(period=_period("closed_at", starts))
    found = {row.pop("period"): Reconciled(**row) for row in periods.annotate(**_reconciled())}
    return [found.get(index, Reconciled(0, 0, None, None)) for index in range(len(starts))]


def over_time(
    rows: QuerySet[Any], time: str, starts: list[datetime], *, summing: str = ""
) -> list[int]:
    """How many in each period. The last has no end. Each is counted along an index of times."""
    try:
        sql, params = rows.values(*filter(None, [summing]), moment=F(time)).query.sql_with_params()
    except EmptyResultSet:
        return [0] * len(starts)
    total = f"coalesce(sum(own.{summing}), 0)" if summing else "count(*)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT (SELECT {total} FROM ({sql}) own "
            "WHERE moment >= since AND moment < coalesce(until, 'infinity')) "
            "FROM unnest(%s::timestamptz[], %s::timestamptz[]) AS periods(since, until) "
            "ORDER BY since",
            [*params, starts, starts[1:]],
        )
        return [count for [count] in cursor.fetchall()]


def suppressions(services: list[int], since: datetime) -> QuerySet[Suppression]:
    return Suppression.objects.filter(service__in=services, at__gte=since)


def tally(rows: QuerySet[Any], by: Any, summing: str = "") -> dict[Any, int]:
    """Counts by a field or an expression, largest first."""
    total = Sum(summing) if summing else Count("*")
    return dict(rows.values_list(by).annotate(rows=total).order_by("-rows"))
