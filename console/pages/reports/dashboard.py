"""The dashboard."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from console.pages.common import charts
from console.pages.common.frame import Request, page
from console.templatetags.onceward import roughly
from ledger.access import roles
from ledger.errors import ReconciliationRequired
from ledger.models import Channel, Event, History, Intent
from ledger.states import State
from reconciliation.incidents import figures
from reconciliation.models import Alert, Case, CaseKind

_UNKNOWN = "view=needs_action&state=unknown"
PERIODS = {
    "24h": ("24 hours", "hour", 24),
    "7d": ("7 days", "day", 7),
    "30d": ("30 days", "day", 30),
}


@page
def show(request: Request) -> HttpResponse:
    period = request.GET.get("period") if request.GET.get("period") in PERIODS else "24h"
    _, unit, count = PERIODS[str(period)]
    starts = _starts(unit, count)
    services, since = roles.visible_services(request.actor), starts[0]
    cases, repeats = (
        Case.objects.of_doubt().filter(service__in=services),
        figures.suppressions(services, since),
    )
    resending = Intent.objects.filter(
        channel__in=list(Channel.objects.filter(service__in=services).values_list("id", flat=True)),
        state__in=[State.QUEUED, State.IN_FLIGHT],
        in_doubt=True,
    )
    being_resent = resending.count()
    # With nothing to leave out, an index alone gives the counts.
    unsent = cases.exclude(intent__in=resending.values("id")) if being_resent else cases
    backlog = figures.backlog(unsent, timezone.now())
    by_caller = figures.tally(repeats, "caller", "count")
    alerts = Alert.objects.filter(service__in=services, resolved_at=None)
    prevented = _prevented(services, since, sum(by_caller.values()))
    waiting = Case.objects.open().filter(service__in=services)
    by_kind = figures.tally(waiting, "kind")
    context = {
        "prevented": prevented,
        "prevented_in_all": sum(prevented.values()),
        "open_cases": sum(by_kind.values()),
        "overdue": waiting.filter(due_at__lte=timezone.now()).count(),
        "by_kind": [
            (CaseKind(kind).label, count, _UNKNOWN if kind == CaseKind.UNKNOWN else f"view={kind}")
            for kind, count in by_kind.items()
        ],
        "periods": [(name, words) for name, (words, *_) in PERIODS.items()],
        "period": period,
        "backlog": backlog,
        "resending": being_resent,
        "since": since,
        "reconciled": figures.reconciled(cases, since),
        "suppressed": sum(by_caller.values()),
        "by_caller": list(by_caller.items())[:10],
        "by_channel": list(figures.tally(repeats, "channel__name", "count").items())[:10],
        "alerts": sorted(
            alerts.select_related("message__channel", "folded_into").order_by("-id")[:20],
            key=lambda alert: not alert.is_urgent,
        ),
        "charts": [
            charts.bars(
                "Age of unknowns", list(backlog.by_age), {"Rows": list(backlog.by_age.values())}
            ),
            *_over_time(cases, repeats, starts, unit),
        ],
    }
    return render(request, "dashboard/page.html", context)


def _prevented(services: list[int], since: datetime, repeats: int) -> dict[str, int]:
    entries = History.objects.filter(service__in=services, at__gte=since)
    same = entries.filter(event=Event.SAME_ACTION)
    blind = entries.filter(event=Event.RETRY_REFUSED, detail__code=ReconciliationRequired.code)
    return {
        "Repeats that were suppressed": repeats,
        "Look-alikes that a person called the same action": same.count(),
        "Retries of an unknown row that were refused": blind.count(),
    }


def _starts(unit: str, count: int) -> list[datetime]:
    now = timezone.localtime().replace(minute=0, second=0, microsecond=0)
    # Hours are counted on the clock that never changes, and days on the one that people keep.
    last = now.astimezone(UTC) if unit == "hour" else now.replace(hour=0)
    return [timezone.localtime(last - timedelta(**{f"{unit}s": back})) for back in range(count)][
        ::-1
    ]


def _over_time(cases: Any, repeats: Any, starts: list[datetime], unit: str) -> list[charts.Chart]:
    labels = [start.strftime("%H:%M" if unit == "hour" else "%d/%m") for start in starts]
    opened = figures.over_time(cases, "opened_at", starts)
    settled = figures.reconciled_over_time(cases, starts)
    suppressed = figures.over_time(repeats, "at", starts, summing="count")
    times = {
        "Median": [period.median.total_seconds() if period.median else 0 for period in settled],
        "95th percentile": [period.p95.total_seconds() if period.p95 else 0 for period in settled],
    }
    how = {
        "With a person": [period.count - period.without_a_person for period in settled],
        "Without a person": [period.without_a_person for period in settled],
    }
    return [
        charts.bars("New unknowns", labels, {"Rows": opened}),
        charts.bars(
            "Time to reconcile",
            labels,
            times,
            lambda seconds: roughly(timedelta(seconds=seconds)),
            units=(60, 3600, 86_400),
        ),
        charts.bars("Cases settled", labels, how),
        charts.bars("Repeats suppressed", labels, {"Repeats": suppressed}),
    ]
