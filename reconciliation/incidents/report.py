"""An incident in figures: how bad it is, who decided what, and how it ended."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db import connection, transaction
from django.db.models import (
    Case,
    Exists,
    OuterRef,
    Q,
    QuerySet,
    When,
)

from ledger import db, replay_cover
from ledger.access import payloads
from ledger.errors import ReplayNotCovered
from ledger.models import Attempt, Channel, Intent
from ledger.states import State
from reconciliation.incidents import buckets, choices, figures, outages
from reconciliation.incidents.buckets import Bucket
from reconciliation.models import (
    Incident,
)

# `Intent.is_unresolved`. The planner misjudges how many of an incident's cases are.
_UNRESOLVED = Q(in_doubt=True) & ~Q(state=State.CLOSED)
_GROUPED_BY = ("bucket", "in_doubt", "purpose", "gist_is_content", "currency")
# Customers are counted by a 64-bit hash, since integers sort several times faster than text.
_COUNTED = """
    WITH counted AS (
        SELECT {by}, count(*) AS rows, count(is_dismissed) AS dismissed, sum(amount) AS total,
               count(amount) AS priced, bool_or(may_state_an_amount AND amount IS NULL) AS has_more,
               array_agg(hashtextextended(recipient, 0)) AS recipients
        FROM ({rows}) own GROUP BY {by})
    SELECT {by}, rows, dismissed, total, priced, has_more,
           (SELECT count(DISTINCT hash) FROM (SELECT unnest(recipients) AS hash FROM counted) each
            WHERE hash <> hashtextextended('', 0)) AS customers
    FROM counted
"""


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

    @property
    def needs_only_judgements(self) -> bool:
        """A plan would skip every unknown row that is left."""
        counts = {each.bucket: each.rows for each in self.buckets}
        return counts[Bucket.UNDECIDABLE] == self.unknown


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
    own = buckets.own(incident)
    in_bucket, unfinished, purposes = Counter[str](), Counter[str](), Counter[str]()
    amounts, groups = [], _groups(own.annotate(bucket=buckets.bucket_of(incident)))
    for group in groups:
        in_bucket[group["bucket"]] += group["rows"]
        purposes[group["purpose"]] += group["rows"]
        if group["bucket"] not in (Bucket.ACCEPTED, Bucket.CLOSED):
            unfinished[group["bucket"]] += group["rows"] - group["dismissed"]
        if group["in_doubt"] and group["bucket"] != Bucket.CLOSED:
            kind = (incident.channel_id, group["gist_is_content"], group["currency"])
            amounts.append(figures.Subtotal(*kind, group["total"], group["rows"], group["priced"]))
    has_more = any(group["has_more"] for group in groups)
    waiting = Intent.objects.filter(channel=incident.channel, state=State.QUEUED, in_doubt=False)
    return Progress(
        buckets=buckets.listed(incident, in_bucket),
        total=in_bucket.total(),
        open=unfinished.total(),
        failed=unfinished[Bucket.FAILED],
        unknown=unfinished.total() - unfinished[Bucket.FAILED] - unfinished[Bucket.SENDING],
        customers=groups[0]["customers"] if groups else 0,
        by_purpose=dict(purposes.most_common(10)),
        amounts_in_doubt=amounts,
        money_in_doubt=_stated_in_payloads(incident.channel, own) if has_more else {},
        never_sent=waiting.count(),
        first_cover_ends_at=_first_cover_end(incident.channel, own),
        decided=choices.of(incident, in_bucket.total()),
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


def _first_cover_end(channel: Channel, rows: QuerySet[Intent]) -> datetime | None:
    if channel.guarantee.terms.key_retention is None:
        return None
    unknown = rows.filter(state=State.UNKNOWN, attempts__number=1)
    covered = unknown.filter(replay_cover.certainly_covered(channel, db.now()))
    first = covered.order_by("attempts__claimed_at").first()
    try:
        return replay_cover.of(first).ends_at if first else None
    except ReplayNotCovered:
        return None
