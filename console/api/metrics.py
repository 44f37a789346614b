"""`/metrics`: the dashboard's figures as Prometheus text, for the services that a token can see."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from console import visible
from console.api import problems
from console.api.routing import AnyToken
from ledger import db
from ledger.models import Channel, Intent
from ledger.states import State
from ledger.workers import heartbeats
from reconciliation import failures
from reconciliation.incidents import figures
from reconciliation.models import Case

PERIOD = timedelta(hours=24)
_PER_CHANNEL = {
    "unknown_intents": "Rows with an open case.",
    "unknown_oldest_age_seconds": "The age of the oldest open case.",
    "overdue_cases": "Open cases past their deadline.",
    "failed_intents": "Failed rows that nobody has retried or dismissed.",
    "credential_refusals": "Calls in a row that failed on the channel's credentials.",
    "queued_intents": "Rows waiting for a worker.",
    "channel_paused": "1 while the channel is paused.",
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
        for channel in self.channels:
            labels, cases = (
                [channel.service.name, channel.name],
                Case.objects.filter(channel=channel),
            )
            backlog, settled = figures.backlog(cases, now), figures.reconciled(cases, now - PERIOD)
            values = (
                backlog.count,
                backlog.oldest or 0,
                backlog.overdue,
                failures.waiting().filter(channel=channel).count(),
                channel.flow.refusals_in_a_row,
                Intent.objects.filter(channel=channel, state=State.QUEUED).count(),
                channel.flow.paused_at is not None,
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
        ).annotate(Count("id")):
            repeats.add_metric(labels, count)
        silence = _gauge("heartbeat_age_seconds", "Time since it was last heard from.", "part")
        for part, at in ((heartbeats.WORKER, pulse.worker_at), (heartbeats.SWEEP, pulse.sweep_at)):
            silence.add_metric([part], (now - at).total_seconds() if at else float("inf"))
        yield from (*gauges.values(), ages, repeats, silence)


def _gauge(name: str, words: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"onceward_{name}", words, labels=labels)
