"""An incident in figures: how bad it is, who decided what, and how it ended."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import Count, Exists, F, Max, Min, OuterRef, Q

from ledger import db, replay_cover
from ledger.access import payloads
from ledger.errors import ReplayNotCovered
from ledger.models import Intent, Permit
from ledger.states import State
from reconciliation.incidents import buckets, figures, outages
from reconciliation.models import Decision, Incident


@dataclass(frozen=True)
class Report:
    buckets: list[buckets.Counted]
    total: int
    open: int
    customers: int
    by_purpose: dict[str, int]
    # Of rows with no amount of their own, as their payloads state it, in units that we cannot know.
    money_in_doubt: dict[str, Decimal]
    never_sent: int
    first_cover_ends_at: datetime | None
    decided: list[dict[str, Any]]
    duplicates: list[Incident]
    closed_in_doubt: int
    reconciled: figures.Reconciled
    wrongly_failed: list[Incident] = field(default_factory=list)
    # Of the open rows, those that are failed and wait for a retry or a dismissal.
    failed: int = 0
    unknown: int = 0
    sent_again: int = 0


def of(incident: Incident) -> Report:
    rows, counted = Intent.objects.filter(case__incident=incident), buckets.count(incident)
    totals = rows.aggregate(
        customers=Count("recipient", distinct=True, filter=~Q(recipient="")),
        closed_in_doubt=Count("id", filter=Q(state=State.CLOSED, in_doubt=True)),
    )
    permit = Permit.objects.filter(decision_id=OuterRef("id"))
    decided = (
        Decision.objects.filter(intent__in=rows)
        .values("action", "status", "decided_by", "reviewed_by", "reason", "review_reason", "plan")
        .annotate(rows=Count("id"), first=Min("decided_at"), last=Max("decided_at"))
        .annotate(
            sent=Count("id", filter=Q(Exists(permit.exclude(used_at=None)))),
            stopped=Count("id", filter=Q(Exists(permit.exclude(revoked_at=None)))),
            queued=Count("id", filter=Q(Exists(permit.filter(used_at=None, revoked_at=None)))),
        )
        .order_by("first")
    )
    waiting = Intent.objects.filter(channel=incident.channel, state=State.QUEUED, in_doubt=False)
    on_its_rows = Incident.objects.filter(intent__in=rows, is_retracted=False).select_related(
        "intent"
    )
    unfinished = figures.tally(outages.unfinished(incident), "state")
    unstated = rows.filter(amount=None, is_sensitive=False, channel__sensitive=False)
    sent_again = rows.filter(attempts__claimed_at__gt=F("case__opened_at"))
    return Report(
        buckets=counted,
        total=sum(each.rows for each in counted),
        open=sum(unfinished.values()),
        failed=unfinished.get(State.FAILED, 0),
        unknown=unfinished.get(State.UNKNOWN, 0),
        sent_again=sent_again.values("id").distinct().count(),
        by_purpose=dict(list(figures.tally(rows, "purpose").items())[:10]),
        money_in_doubt=payloads.amounts(unstated.filter(case__closed_at=None)),
        never_sent=waiting.count(),
        first_cover_ends_at=_first_cover_end(incident),
        decided=[dict(group) for group in decided],
        duplicates=[each for each in on_its_rows if each.kind == Incident.Kind.DUPLICATE],
        wrongly_failed=[each for each in on_its_rows if each.kind != Incident.Kind.DUPLICATE],
        reconciled=figures.reconciled(incident.cases.all(), incident.opened_at),
        **totals,
    )


def _first_cover_end(incident: Incident) -> datetime | None:
    unknown = Intent.objects.filter(
        case__incident=incident, state=State.UNKNOWN, attempts__number=1
    )
    covered = unknown.filter(replay_cover.surely_holds(incident.channel, db.now()))
    first = covered.order_by("attempts__claimed_at").first()
    try:
        return replay_cover.of(first).ends_at if first else None
    except ReplayNotCovered:
        return None
