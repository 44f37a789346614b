"""Whether an outage is getting worse: its new cases over time."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count, DateTimeField, Func, Q, Value
from django.utils import timezone

from console.pages.common import charts
from reconciliation.models import Incident

BARS = 24
STEPS = [timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 360, 1440, 10_080)]


class Trend(NamedTuple):
    chart: charts.Chart
    words: str
    is_worsening: bool


def of(incident: Incident) -> Trend:
    now, lately = timezone.now(), Incident.LATELY
    end = (incident.resolved_at or now).replace(second=0, microsecond=0) + STEPS[0]
    step = next((s for s in STEPS if s * (BARS - 1) >= end - incident.opened_at), STEPS[-1])
    starts = [end - step * back for back in range(BARS, 0, -1)]
    period = Func(
        Value(step), "opened_at", Value(end), function="date_bin", output_field=DateTimeField()
    )
    periods = incident.cases.values_list(period).annotate(
        rows=Count("*"),
        last=Count("id", filter=Q(opened_at__gt=now - lately)),
        last_two=Count("id", filter=Q(opened_at__gt=now - lately * 2)),
    )
    opened = {start: rows for start, rows, _, _ in periods}
    last = sum(each[2] for each in periods)
    before = sum(each[3] for each in periods) - last
    spelled = "%H:%M" if step < STEPS[4] else "%d/%m"
    labels = [timezone.localtime(start).strftime(spelled) for start in starts]
    chart = charts.bars("New unknown rows", labels, {"Rows": [opened.get(s, 0) for s in starts]})
    return Trend(chart, _in_words(last, before), last > before)


def _in_words(last: int, before: int) -> str:
    minutes = Incident.LATELY.seconds // 60
    if not last:
        return f"It has stopped: no row has become unknown in the last {minutes} minutes."
    trend = "is getting worse" if last > before else "is easing" if last < before else "goes on"
    counts = f"{last:,} new in the last {minutes} minutes, and {before:,} in the {minutes} before"
    return f"It {trend}: {counts}."
