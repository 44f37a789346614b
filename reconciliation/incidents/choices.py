"""Who decided what about an incident's rows, and why."""

from operator import itemgetter
from typing import Any

from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, Subquery, Value, When
from django.db.models.lookups import Exact

from ledger.db.compiled import Compiled, param
from ledger.models import Event, History, Permit
from ledger.models.history import BY_A_PERSON
from reconciliation.incidents import buckets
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

_ACTIONS = {
    Event.RETRIED: "retry",
    Event.CANCELLED: "cancel",
    Event.DISMISSED: "dismiss",
    Event.EVIDENCE_WITHDRAWN: "withdraw_evidence",
    "confirmed": "confirm_probable_matches",
}
_ITS_ROWS = Q(
    intent__case__incident=param("incident"), intent__gte=param("first"), intent__lte=param("last")
)
_PERMIT = Permit.objects.filter(decision_id=OuterRef("id"))
# The plan found the row at its frozen version, and a retry is its first or second move.
_RETRYING_PLAN = PlanItem.objects.filter(
    Exact(OuterRef("event"), Event.RETRIED),
    intent=OuterRef("intent"),
    step__in=[PlanStep.RETRY, PlanStep.FAIL_AND_RETRY],
    outcome=PlanItem.Outcome.DONE,
    version=OuterRef("version") - Case(When(step=PlanStep.RETRY, then=1), default=2),
)
_DECISIONS = Compiled(
    Decision.objects.filter(_ITS_ROWS)
    .values("action", "status", "decided_by", "reviewed_by", "reason", "review_reason", "plan")
    .annotate(rows=Count("id"), first=Min("decided_at"), last=Max("decided_at"))
    .annotate(
        sent=Count("id", filter=Q(Exists(_PERMIT.exclude(used_at=None)))),
        stopped=Count("id", filter=Q(Exists(_PERMIT.exclude(revoked_at=None)))),
        queued=Count("id", filter=Q(Exists(_PERMIT.filter(used_at=None, revoked_at=None)))),
    )
    .order_by()
)
_FROM_HISTORY = Compiled(
    History.objects.filter(BY_A_PERSON, _ITS_ROWS, at__gte=param("since"), event__in=_ACTIONS)
    .values(
        "reason",
        action=F("event"),
        decided_by=F("actor"),
        plan=Subquery(_RETRYING_PLAN.values("plan")[:1]),
    )
    .annotate(rows=Count("id"), first=Min("at"))
    .order_by()
)
_CONFIRMED_MATCHES = Compiled(
    Evidence.objects.filter(_ITS_ROWS, origin=Origin.PERSON, file__isnull=False)
    .values(action=Value("confirmed"), decided_by=F("recorded_by"), reason=F("note"))
    .annotate(rows=Count("id"), first=Min("recorded_at"))
    .order_by()
)


def of(incident: Incident, size: int) -> list[dict[str, Any]]:
    """Like choices are one group. Oldest first. `size` is the incident's number of rows."""
    first, last = buckets.span(incident)
    rows: dict[str, Any] = {"size": size, "incident": incident.id, "first": first, "last": last}
    others = [*_FROM_HISTORY(**rows, since=incident.opened_at), *_CONFIRMED_MATCHES(**rows)]
    groups = [*map(dict, _DECISIONS(**rows)), *_as_decisions([*map(dict, others)])]
    return sorted(groups, key=itemgetter("first"))


def _as_decisions(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    signed = Plan.objects.in_bulk([group["plan"] for group in groups if group.get("plan")])
    for group in groups:
        group.update(action=_ACTIONS[group["action"]], status=Status.APPLIED)
        if (plan := signed.get(group.get("plan"))) and plan.reviewed_by != plan.created_by:
            group.update(reviewed_by=plan.reviewed_by, review_reason=plan.review_reason)
    return groups
