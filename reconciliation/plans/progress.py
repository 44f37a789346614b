"""What has come of a plan's rows. Queuing a resend is not sending it, so history is asked."""

from typing import Any

from django.db import models
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce

from ledger.models import Event, History
from ledger.states import State
from reconciliation.models import SENDING_STEPS, Plan, PlanItem


class Result(models.TextChoices):
    WAITING = "waiting"
    QUEUED = "queued"
    SENT = "sent"
    DONE = "done"
    STOPPED = "stopped"
    SKIPPED = "skipped"


def items(plan: Plan) -> QuerySet[Any]:
    """Each with its `result`."""
    # The plan found the row at the frozen version and queued it, so the next way out is its own.
    ways_out = History.objects.filter(
        intent=OuterRef("intent"), version__gt=OuterRef("version"), from_state=State.QUEUED
    ).exclude(to_state__in=["", State.QUEUED])
    way = models.Case(
        When(to_state=State.IN_FLIGHT, then=Value(Result.SENT)), default=Value(Result.STOPPED)
    )
    first = Subquery(ways_out.order_by("version").values(way=way)[:1])
    was_queued = Q(outcome=PlanItem.Outcome.DONE, step__in=SENDING_STEPS)
    result = models.Case(
        When(was_queued, then=Coalesce(first, Value(Result.QUEUED))),
        default=F("outcome"),
        output_field=models.CharField(),
    )
    return plan.items.annotate(result=result)


def count(plan: Plan) -> dict[str, dict[str, int]]:
    """By step, and then by result in order. Rows that were skipped in the preview have no step."""
    found = {
        (s, r): n for s, r, n in items(plan).values_list("step", "result").annotate(Count("id"))
    }
    return {
        step: {result: found[step, result] for result in Result.values if (step, result) in found}
        for step, _ in found
    }


def in_all(counts: dict[str, dict[str, int]]) -> dict[str, int]:
    totals = {r: sum(results.get(r, 0) for results in counts.values()) for r in Result.values}
    return {result: rows for result, rows in totals.items() if rows}


def ending(plan: Plan) -> History | None:
    """Who ended it before it was done, when and why."""
    if not plan.has_ended or plan.status == Plan.Status.DONE:
        return None
    own = History.objects.filter(event=Event.PLAN, at__gte=plan.created_at, detail__plan=plan.id)
    return own.order_by("id").last()
