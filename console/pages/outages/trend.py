"""Whether an outage is getting worse: its new cases over time."""

from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from console.pages.common import charts
from reconciliation.incidents import figures
from reconciliation.models import Incident

BARS = 24
QUIET = timedelta(minutes=2)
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
    opened = figures.over_time(incident.cases.all(), "opened_at", starts)
    since = [now - lately * 2, now - lately, now - QUIET]
    before, *recent = figures.over_time(incident.cases.all(), "opened_at", since)
    last, is_quiet = sum(recent), not recent[-1]
    spelled = "%H:%M" if step < STEPS[4] else "%d/%m"
    labels = [timezone.localtime(start).strftime(spelled) for start in starts]
    chart = charts.bars("New unknown rows", labels, {"Rows": opened})
    return Trend(chart, _in_words(last, before, is_quiet), last > before and not is_quiet)


def _in_words(last: int, before: int, is_quiet: bool) -> str:
    minutes = Incident.LATELY.seconds // 60
    if not last:
        return f"It has stopped: no row has become unknown in the last {minutes} minutes."
    if is_quiet:
        return f"It may have stopped: none is new in the last {QUIET.seconds // 60} minutes."
    trend = "is getting worse" if last > before else "is easing" if last < before else "goes on"
    counts = f"{last:,} new in the last {minutes} minutes, and {before:,} in the {minutes} before"
    return f"It {trend}: {counts}."
