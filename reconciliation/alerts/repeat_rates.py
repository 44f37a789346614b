"""Callers whose share of repeats has left their own baseline."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from uuid import UUID

from django.db.models import QuerySet, Sum
from django.urls import reverse

from ledger.models import Intent, Suppression
from reconciliation.models import Alert

LATELY, BASELINE = timedelta(hours=1), timedelta(days=7)
FEWEST_REPEATS = FEWEST_IN_A_BASELINE = 20
# The share must be this many times its baseline, and this much above it.
TIMES, MARGIN = 3, 0.1


def above_baseline(now: datetime) -> Iterator[Alert]:
    # A baseline counts a week of rows, so it is made once an hour.
    hour = (now - LATELY).replace(minute=0, second=0, microsecond=0)
    recent = Suppression.objects.filter(at__gte=now - LATELY).values_list("service", "caller")
    for service_id, caller, repeats in recent.annotate(n=Sum("count")).filter(
        n__gte=FEWEST_REPEATS
    ):
        usual = baseline(service_id, caller, hour)
        if usual is None:
            continue
        alarming = min(max(usual * TIMES, usual + MARGIN), (1 + usual) / 2)
        # With more first submissions than this the share is not alarming, so counting stops.
        firsts = _firsts(service_id, caller, now - LATELY, now)[: math.ceil(repeats / alarming)]
        if (share := repeats / (repeats + firsts.count())) >= alarming:
            yield Alert(
                service_id=service_id,
                kind=Alert.Kind.REPEATS,
                about=caller,
                summary=f"{caller}: {share:.0%} of submissions are repeats, usually {usual:.0%}.",
                path=reverse("suppressions", query={"caller": caller}),
            )


@lru_cache(maxsize=256)
def baseline(service_id: int, caller: str, until: datetime) -> float | None:
    since = until - BASELINE
    own = Suppression.objects.filter(service=service_id, caller=caller)
    repeats = own.filter(at__gte=since, at__lt=until).aggregate(n=Sum("count"))["n"] or 0
    total = repeats + _firsts(service_id, caller, since, until).count()
    return repeats / total if total >= FEWEST_IN_A_BASELINE else None


def _firsts(service_id: int, caller: str, since: datetime, until: datetime) -> QuerySet[Intent]:
    # An id begins with its time, which lets the index skip everything older.
    earliest = UUID(int=int((since - LATELY).timestamp() * 1000) << 80)
    rows = Intent.objects.filter(service=service_id, id__gte=earliest, caller=caller)
    return rows.filter(created_at__gte=since, created_at__lt=until)
