"""An incident in figures: how bad it is, who decided what, and how it ended."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db import connection
from django.db.models import Count, Max, Min, Q

from ledger import cover, db
from ledger.errors import ReplayNotCovered
from ledger.models import Intent
from ledger.states import State
from reconciliation import buckets, figures
from reconciliation.models import Decision, Incident

# The amount and currency of each payload that states them, as Stripe's and most others do.
_MONEY = r"""
    SELECT upper(stated ->> 'currency'), sum((stated ->> 'amount')::numeric)
    FROM (SELECT CASE WHEN octet_length(p.body) < 65536 AND p.body !~* '\de[+-]?\d{4}'
                      THEN coalesce(p.body::jsonb -> 'params', p.body::jsonb) END AS stated
          FROM reconciliation_case c JOIN ledger_payload p USING (intent_id)
          WHERE c.incident_id = %s AND c.closed_at IS NULL AND p.body LIKE '%%"amount"%%') payloads
    WHERE stated ->> 'amount' ~ '^-?\d{1,18}(\.\d{1,9})?$' AND stated ->> 'currency' ~ '^\w{3}$'
    GROUP BY 1 ORDER BY 1
"""


@dataclass(frozen=True)
class Review:
    buckets: list[buckets.Counted]
    total: int
    open: int
    customers: int
    by_purpose: dict[str, int]
    money_in_doubt: dict[str, Decimal]
    never_sent: int
    first_cover_ends_at: datetime | None
    decided: list[dict[str, Any]]
    duplicates: list[Incident]
    closed_in_doubt: int
    reconciled: figures.Reconciled


def of(incident: Incident) -> Review:
    rows, counted = Intent.objects.filter(case__incident=incident), buckets.count(incident)
    totals = rows.aggregate(
        customers=Count("recipient", distinct=True, filter=~Q(recipient="")),
        closed_in_doubt=Count("id", filter=Q(state=State.CLOSED, in_doubt=True)),
    )
    with connection.cursor() as cursor:
        cursor.execute(_MONEY, [incident.id])
        money = dict(cursor.fetchall())
    decided = (
        Decision.objects.filter(intent__in=rows)
        .values("action", "status", "decided_by", "reviewed_by", "reason", "review_reason", "plan")
        .annotate(rows=Count("id"), first=Min("decided_at"), last=Max("decided_at"))
        .order_by("first")
    )
    waiting = Intent.objects.filter(channel=incident.channel, state=State.QUEUED, in_doubt=False)
    return Review(
        buckets=counted,
        total=sum(each.rows for each in counted),
        open=sum(each.rows for each in counted if each.is_open),
        by_purpose=dict(list(figures.tally(rows, "purpose").items())[:10]),
        money_in_doubt=money,
        never_sent=waiting.count(),
        first_cover_ends_at=_first_cover_end(incident),
        decided=[dict(group) for group in decided],
        duplicates=list(
            Incident.objects.filter(intent__case__incident=incident).select_related("intent")
        ),
        reconciled=figures.reconciled(incident.cases.all(), incident.opened_at),
        **totals,
    )


def _first_cover_end(incident: Incident) -> datetime | None:
    unknown = Intent.objects.filter(
        case__incident=incident, state=State.UNKNOWN, attempts__number=1
    )
    covered = unknown.filter(cover.surely_holds(incident.channel, db.now()))
    first = covered.order_by("attempts__claimed_at").first()
    try:
        return cover.of(first).ends_at if first else None
    except ReplayNotCovered:
        return None
