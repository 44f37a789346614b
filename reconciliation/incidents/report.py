"""An incident in figures: how bad it is, who decided what, and how it ended."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from operator import itemgetter
from typing import Any

from django.db import connection, transaction
from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    Max,
    Min,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Value,
    When,
)
from django.db.models.lookups import Exact

from ledger import db, replay_cover
from ledger.access import payloads
from ledger.errors import ReplayNotCovered
from ledger.models import Attempt, Channel, Event, History, Intent, Permit
from ledger.models.history import BY_A_PERSON
from ledger.states import State
from reconciliation.incidents import buckets, figures, outages
from reconciliation.models import (
    Decision,
    Evidence,
    Incident,
    Origin,
    Plan,
    PlanItem,
    PlanStep,
    Status,
)

# `Intent.is_unresolved`. The planner misjudges how many of an incident's cases are.
_UNRESOLVED = Q(in_doubt=True) & ~Q(state=State.CLOSED)
_GROUPED_BY = ("bucket", "state", "in_doubt", "purpose", "gist_is_content", "currency")
_COUNTED = """
    WITH own AS MATERIALIZED ({rows})
    SELECT {by}, count(*) AS rows, count(is_dismissed) AS dismissed, sum(amount) AS total,
           count(amount) AS priced, bool_or(may_state_an_amount AND amount IS NULL) AS has_more,
           (SELECT count(*) FROM (SELECT DISTINCT recipient FROM own WHERE recipient <> '') each)
               AS customers
    FROM own GROUP BY {by}
"""
_CHOICES = {
    Event.RETRIED: "retry",
    Event.CANCELLED: "cancel",
    Event.DISMISSED: "dismiss",
    Event.EVIDENCE_WITHDRAWN: "withdraw_evidence",
    "confirmed": "confirm_probable_matches",
}


@dataclass(frozen=True)
class Progress:
    """What someone who works on the incident needs."""

    buckets: list[buckets.Counted]
    total: int
    open: int
    customers: int
    by_purpose: dict[str, int]
    amounts_in_doubt: list[figures.Subtotal]
    # Of rows with no amount of their own, as their payloads state it, in units that we cannot know.
    money_in_doubt: dict[str, Decimal]
    never_sent: int
    first_cover_ends_at: datetime | None
    decided: list[dict[str, Any]]
    # Of the open rows, those that are failed and wait for a retry or a dismissal.
    failed: int = field(default=0, kw_only=True)
    unknown: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class Report(Progress):
    """With how it ended."""

    duplicates: list[Incident]
    closed_in_doubt: int
    reconciled: figures.Reconciled
    wrongly_failed: list[Incident] = field(default_factory=list)
    sent_again: int = 0


def of(incident: Incident, so_far: Progress | None = None) -> Report:
    rows = buckets.own(incident)
    later = Attempt.objects.filter(intent=OuterRef("intent"), claimed_at__gt=OuterRef("opened_at"))
    on_its_rows = Incident.objects.filter(
        intent__case__incident=incident, is_retracted=False
    ).select_related("intent")
    return Report(
        **vars(so_far or progress(incident)),
        sent_again=incident.cases.filter(Exists(later), intent__attempt_count__gt=1).count(),
        closed_in_doubt=rows.filter(state=State.CLOSED, in_doubt=True).count(),
        duplicates=[each for each in on_its_rows if each.kind == Incident.Kind.DUPLICATE],
        wrongly_failed=[each for each in on_its_rows if each.kind != Incident.Kind.DUPLICATE],
        reconciled=figures.reconciled(incident.cases.all(), incident.opened_at),
    )


def progress(incident: Incident) -> Progress:
    rows = buckets.rows(incident)
    in_bucket, unfinished, purposes = Counter[str](), Counter[str](), Counter[str]()
    amounts, groups = [], _groups(rows)
    for group in groups:
        in_bucket[group["bucket"]] += group["rows"]
        purposes[group["purpose"]] += group["rows"]
        if group["state"] not in (State.ACCEPTED, State.CLOSED):
            unfinished[group["state"]] += group["rows"] - group["dismissed"]
        if group["in_doubt"] and group["state"] != State.CLOSED:
            kind = (incident.channel_id, group["gist_is_content"], group["currency"])
            amounts.append(figures.Subtotal(*kind, group["total"], group["rows"], group["priced"]))
    has_more = any(group["has_more"] for group in groups)
    waiting = Intent.objects.filter(channel=incident.channel, state=State.QUEUED, in_doubt=False)
    return Progress(
        buckets=buckets.listed(incident, in_bucket),
        total=in_bucket.total(),
        open=unfinished.total(),
        failed=unfinished[State.FAILED],
        unknown=unfinished[State.UNKNOWN],
        customers=groups[0]["customers"] if groups else 0,
        by_purpose=dict(purposes.most_common(10)),
        amounts_in_doubt=amounts,
        money_in_doubt=_stated_in_payloads(incident.channel, rows) if has_more else {},
        never_sent=waiting.count(),
        first_cover_ends_at=_first_cover_end(incident),
        decided=_decided(incident),
    )


@transaction.atomic
def _groups(rows: QuerySet[Any]) -> list[dict[str, Any]]:
    """Every count and sum in one scan. Each group also has the number of customers in all."""
    # The cheap test comes first, and spares most rows the other.
    is_dismissed = Case(When(Q(state=State.FAILED) & outages.is_dropped(), then=True))
    columns = rows.values(
        *_GROUPED_BY, "amount", "recipient", "may_state_an_amount", is_dismissed=is_dismissed
    )
    sql, params = columns.query.sql_with_params()
    with connection.cursor() as cursor:
        # Both tables are read in the order of ids. The planner would hash them, and then expect
        # a group for each row and sort them all, which takes half as long again.
        cursor.execute(
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_sort = off; "
            "SET LOCAL work_mem = '32MB'"
        )
        cursor.execute(_COUNTED.format(rows=sql, by=", ".join(_GROUPED_BY)), params)
        names = [column.name for column in cursor.description]
        groups = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
        cursor.execute("RESET enable_hashjoin; RESET enable_sort; RESET work_mem")
    return groups


def _stated_in_payloads(channel: Channel, rows: QuerySet[Intent]) -> dict[str, Decimal]:
    """Each payload must be decrypted for this, and no mail states an amount."""
    if channel.sensitive or channel.adapter.payload_kind == "email":
        return {}
    return payloads.amounts(
        rows.filter(_UNRESOLVED, amount=None, may_state_an_amount=True, is_sensitive=False)
    )


def _decided(incident: Incident) -> list[dict[str, Any]]:
    permit = Permit.objects.filter(decision_id=OuterRef("id"))
    groups = (
        Decision.objects.filter(intent__case__incident=incident)
        .values("action", "status", "decided_by", "reviewed_by", "reason", "review_reason", "plan")
        .annotate(rows=Count("id"), first=Min("decided_at"), last=Max("decided_at"))
        .annotate(
            sent=Count("id", filter=Q(Exists(permit.exclude(used_at=None)))),
            stopped=Count("id", filter=Q(Exists(permit.exclude(revoked_at=None)))),
            queued=Count("id", filter=Q(Exists(permit.filter(used_at=None, revoked_at=None)))),
        )
        .order_by("first")
    )
    return sorted([*map(dict, groups), *_other_choices(incident)], key=itemgetter("first"))


def _other_choices(incident: Incident) -> list[dict[str, Any]]:
    """What people chose without a `Decision`, in the same shape."""
    own = History.objects.filter(
        BY_A_PERSON, intent__case__incident=incident, at__gte=incident.opened_at
    )
    # The plan found the row at its frozen version, and a retry is its first or second move.
    plans = PlanItem.objects.filter(
        intent=OuterRef("intent"),
        step__in=[PlanStep.RETRY, PlanStep.FAIL_AND_RETRY],
        outcome=PlanItem.Outcome.DONE,
        version=OuterRef("version") - Case(When(step=PlanStep.RETRY, then=1), default=2),
    )
    chosen = own.filter(event__in=_CHOICES).values(
        "reason",
        action=F("event"),
        decided_by=F("actor"),
        plan=Subquery(plans.filter(Exact(OuterRef("event"), Event.RETRIED)).values("plan")[:1]),
    )
    matches = Evidence.objects.filter(
        intent__case__incident=incident, origin=Origin.PERSON, file__isnull=False
    ).values(action=Value("confirmed"), decided_by=F("recorded_by"), reason=F("note"))
    groups: list[dict[str, Any]] = [
        *map(dict, chosen.annotate(rows=Count("id"), first=Min("at")).order_by()),
        *map(dict, matches.annotate(rows=Count("id"), first=Min("recorded_at")).order_by()),
    ]
    signed = Plan.objects.in_bulk([group["plan"] for group in groups if group.get("plan")])
    for group in groups:
        group.update(action=_CHOICES[group["action"]], status=Status.APPLIED)
        if (plan := signed.get(group.get("plan"))) and plan.reviewed_by != plan.created_by:
            group.update(reviewed_by=plan.reviewed_by, review_reason=plan.review_reason)
    return groups


def _first_cover_end(incident: Incident) -> datetime | None:
    unknown = buckets.own(incident).filter(state=State.UNKNOWN, attempts__number=1)
    covered = unknown.filter(replay_cover.certainly_covered(incident.channel, db.now()))
    first = covered.order_by("attempts__claimed_at").first()
    try:
        return replay_cover.of(first).ends_at if first else None
    except ReplayNotCovered:
        return None
