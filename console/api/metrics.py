"""`/metrics`: the dashboard's figures as Prometheus text, for the services that a token can see."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import product

from django.db.models import Count, F, Sum
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from console.api import problems
from console.api.routing import AnyToken
from console.queries import visible
from ledger import db
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.verdict import Outcome
from ledger.sending import stalls
from ledger.states import State
from ledger.workers import heartbeats
from reconciliation.incidents import figures
from reconciliation.models import Case, CaseKind

PERIOD = timedelta(hours=24)
# For attempts, of which a day can hold millions.
LATELY = timedelta(minutes=5)
_PER_CHANNEL = {
    "unknown_intents": "Rows with an open case.",
    "unknown_oldest_age_seconds": "The age of the oldest open case.",
    "overdue_cases": "Open cases past their deadline.",
    "failed_intents": "Failed rows that nobody has retried or dismissed.",
    "credential_refusals": "Calls in a row that failed on the channel's credentials.",
    "queued_intents": "Rows waiting for a worker.",
    "channel_paused": "1 while the channel is paused.",
    "channel_stalled": "1 while the channel's claims keep failing.",
    "reconciled_cases": "Cases settled in the last 24 hours.",
    "reconcile_median_seconds": "Median time to reconcile, over the last 24 hours.",
    "reconcile_p95_seconds": "95th-percentile time to reconcile, over the last 24 hours.",
    "settled_without_person_ratio": "Share of those cases that needed no person.",
}


@require_GET
def show(request: HttpRequest) -> HttpResponse:
    actor = AnyToken()(request)
    if actor is None:
        return problems.unauthenticated()
    registry = CollectorRegistry()
    registry.register(_Figures(list(visible.channels(actor).select_related("service", "flow"))))
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures(Collector):
    def __init__(self, channels: list[Channel]) -> None:
        self.channels = channels

    def collect(self) -> Iterator[Metric]:
        now, pulse = db.now(), heartbeats.read()
        gauges = {
            name: _gauge(name, words, "service", "channel") for name, words in _PER_CHANNEL.items()
        }
        ages = _gauge("unknown_intents_by_age", "Open cases by age.", "service", "channel", "age")
        every = Case.objects.filter(channel__in=self.channels)
        cases, late = (
            every.of_doubt(),
            figures.tally(every.open().filter(due_at__lte=now), "channel"),
        )
        by_kind = every.open().values_list("channel", "kind").annotate(Count("pk"))
        open_cases = {(channel, kind): count for channel, kind, count in by_kind}
        kinds = _gauge("open_cases", "Open cases by kind.", "service", "channel", "kind")
        backlogs = figures.backlog_by_channel(cases, now)
        reconciled = figures.reconciled_by_channel(cases, now - PERIOD)
        waiting = Intent.objects.filter(channel__in=self.channels, state=State.QUEUED)
        queued = figures.tally(waiting, "channel")
        stalled = {stall.channel_id for stall in stalls.current()}
        for channel in self.channels:
            labels = [channel.service.name, channel.name]
            backlog, settled = backlogs[channel.id], reconciled[channel.id]
            values = (
                backlog.count,
                backlog.oldest or 0,
                late.get(channel.id, 0),
                open_cases.get((channel.id, CaseKind.FAILED), 0),
                channel.flow.refusals_in_a_row,
                queued.get(channel.id, 0),
                channel.flow.paused_at is not None,
                channel.id in stalled,
                settled.count,
                settled.median,
                settled.p95,
                settled.share_without_a_person,
            )
            for gauge, value in zip(gauges.values(), values, strict=True):
                if value is not None:
                    gauge.add_metric(
                        labels, value.total_seconds() if isinstance(value, timedelta) else value
                    )
            for kind in CaseKind.values:
                kinds.add_metric([*labels, kind], open_cases.get((channel.id, kind), 0))
            for age, count in backlog.by_age.items():
                ages.add_metric([*labels, age], count)
        repeats = _gauge(
            "suppressions", "Repeats in the last 24 hours.", "service", "channel", "caller"
        )
        lately = figures.suppressions(
            [channel.service_id for channel in self.channels], now - PERIOD
        )
        lately = lately.filter(channel__in=self.channels)
        for *labels, count in lately.values_list(
            "service__name", "channel__name", "caller"
        ).annotate(Sum("count")):
            repeats.add_metric(labels, count)
        silence = _gauge("heartbeat_age_seconds", "Time since it was last heard from.", "part")
        for part, at in ((heartbeats.WORKER, pulse.worker_at), (heartbeats.SWEEP, pulse.sweep_at)):
            silence.add_metric([part], (now - at).total_seconds() if at else float("inf"))
        yield from (*gauges.values(), ages, kinds, repeats, silence, *self._attempts(now))

    def _attempts(self, now: datetime) -> tuple[Metric, ...]:
        by = ("service", "channel", "outcome")
        counts = _gauge("attempts", "Attempts that ended in the last 5 minutes.", *by)
        medians = _gauge("attempt_median_seconds", "Their median time from claim to end.", *by)
        slowest = _gauge("attempt_p95_seconds", "The 95th percentile of that time.", *by)
        ended = Attempt.objects.filter(channel__in=self.channels, ended_at__gte=now - LATELY)
        took = F("ended_at") - F("claimed_at")
        rows = ended.values_list("channel", "outcome").annotate(
            count=Count("*"),
            median=figures.Percentile(took, share=0.5),
            p95=figures.Percentile(took, share=0.95),
        )
        found = {(row[0], row[1]): row[2:] for row in rows}
        for channel, outcome in product(self.channels, map(str, Outcome)):
            labels = [channel.service.name, channel.name, outcome]
            count, median, p95 = found.get((channel.id, outcome), (0, None, None))
            counts.add_metric(labels, count)
            if median is not None and p95 is not None:
                medians.add_metric(labels, median.total_seconds())
                slowest.add_metric(labels, p95.total_seconds())
        return counts, medians, slowest


def _gauge(name: str, words: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"onceward_{name}", words, labels=labels)
