"""What is wrong right now. The alerts' own rows never count, so no alert is about an alert."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from ledger.actors import ALERTS, Actor
from ledger.formats import durations
from ledger.models import Channel, Event, Flow, History, Intent, Service
from ledger.sending import stalls, throttle
from ledger.states import Awaits, State
from ledger.workers import heartbeats
from reconciliation.alerts import repeat_rates
from reconciliation.decisions import approvals
from reconciliation.incidents import figures
from reconciliation.models import Alert, Alerting, Case, CaseKind, Incident

Kind = Alert.Kind
ACKNOWLEDGE_WITHIN = timedelta(minutes=30)
APPROVE_WITHIN = timedelta(minutes=1)
# Time for a look-up to settle a case, or for more cases to show an outage.
LOOK_UP_FIRST = timedelta(seconds=5)
QUEUED_TOO_LONG = timedelta(minutes=10)
LATELY = timedelta(hours=1)
BY_ITSELF = "by itself"


def other_than_incidents(now: datetime) -> list[Alert]:
    """Unsaved alerts, the most important first."""
    channels = Channel.objects.select_related("flow", "service__alerting").in_bulk()
    cases = Case.objects.exclude(intent__caller=ALERTS.name)
    past_a_limit = Q(kind=CaseKind.APPROVAL, intent__awaits__in=[Awaits.AMOUNT, Awaits.BUDGET])
    return [
        *_pauses(channels, cases),
        *_critical(channels, cases.exclude(past_a_limit), now),
        *_new_case_alerts(
            channels, cases.filter(past_a_limit), Kind.APPROVALS, "an owner's approval"
        ),
        *_cases(channels, cases, now),
        *_sending(channels, now),
        *_approvals(now),
        *repeat_rates.above_baseline(now),
        *_silence(),
    ]


def on(channel: Channel, kind: Kind, summary: str, path: str, about: object = "") -> Alert:
    return Alert(
        service_id=channel.service_id,
        channel=channel,
        kind=kind,
        about=f"{channel.id} {about}",
        summary=f"{channel}: {summary}",
        path=path,
    )


def incidents(now: datetime) -> Iterator[Alert]:
    yield from _duplicates()
    outages = Incident.objects.filter(kind=Incident.Kind.OUTAGE, resolved_at=None)
    for incident in outages.select_related("channel__flow").order_by("id"):
        channel, path = incident.channel, incident.get_absolute_url()
        is_going_on = incident.last_case_at and incident.last_case_at > now - Incident.LATELY
        what = "rows are becoming unknown" if is_going_on else "an outage has left rows to settle"
        summary = f"{what}. {incident.summary}."
        if channel.flow.paused_at:
            summary += f" Now {_stopped(channel.flow)}"
        yield on(channel, Kind.INCIDENT, summary, path, incident.id)
        if not incident.acknowledged_at and incident.opened_at + ACKNOWLEDGE_WITHIN <= now:
            summary = f"nobody has acknowledged incident {incident.id}."
            yield on(channel, Kind.UNACKNOWLEDGED, summary, path, incident.id)


def _duplicates() -> Iterator[Alert]:
    """Keyed by a channel's latest incident, so that only a new one alerts again."""
    every = Incident.objects.exclude(kind=Incident.Kind.OUTAGE)
    for channel_id, count in figures.tally(every.filter(resolved_at=None), "channel").items():
        latest = every.filter(channel=channel_id).aggregate(id=Max("id"))["id"]
        what = "an action" if count == 1 else f"{count:,} actions"
        summary = f"{what} may have happened twice."
        channel = Channel.objects.get(id=channel_id)
        yield on(channel, Kind.DUPLICATE, summary, reverse("incidents"), latest)


def _pauses(channels: dict[int, Channel], cases: QuerySet[Case]) -> Iterator[Alert]:
    for channel in channels.values():
        if not (flow := channel.flow).paused_at:
            continue
        path = channel.get_absolute_url()
        if flow.paused_by != throttle.BREAKER.name:
            yield on(channel, Kind.PAUSED, _stopped(flow), path)
        elif _has_rows_at_stake(channel, cases, flow.paused_at):
            # Whoever resumed it believes that it is sending, so the next pause is news.
            resumed = History.objects.filter(channel=channel, event=Event.RESUMED)
            by_hand = resumed.exclude(actor=throttle.BREAKER.name).aggregate(id=Max("id"))["id"]
            yield on(channel, Kind.PAUSED, _stopped(flow), path, f"{BY_ITSELF} {by_hand or 0}")


def _has_rows_at_stake(channel: Channel, cases: QuerySet[Case], paused_at: datetime) -> bool:
    """Refused credentials open no case: their rows fail or wait."""
    recent = cases.filter(Q(closed_at=None) | Q(closed_at__gte=paused_at), channel=channel)
    rows = Intent.objects.filter(channel=channel).exclude(caller=ALERTS.name)
    failed = rows.filter(state=State.FAILED, settled_at__gte=paused_at - LATELY)
    return recent.exists() or rows.filter(state=State.QUEUED).exists() or failed.exists()


def _stopped(flow: Flow) -> str:
    if Actor.parse(flow.paused_by).is_a_person:
        # Their reason is free text, which stays in the console.
        why = f"It is paused by {flow.paused_by}."
    else:
        why = f"It paused itself: {flow.pause_reason.rstrip('.')}."
    until = "a trial send is accepted" if flow.next_probe_at else "a person resumes it"
    return f"sending has stopped. {why} New rows wait in queued until {until}."


def _critical(
    channels: dict[int, Channel], cases: QuerySet[Case], now: datetime
) -> Iterator[Alert]:
    critical = [channel.id for channel in channels.values() if channel.is_critical]
    # An outage has an alert of its own.
    lone = cases.filter(channel__in=critical, incident=None, opened_at__lte=now - LOOK_UP_FIRST)
    return _new_case_alerts(channels, lone, Kind.CRITICAL, "a person")


def _new_case_alerts(
    channels: dict[int, Channel], cases: QuerySet[Case], kind: Kind, needed: str
) -> Iterator[Alert]:
    """Keyed by a channel's latest case, so that only a new one alerts again."""
    waiting = cases.filter(closed_at=None)
    for channel_id, count, due_at in waiting.values_list("channel").annotate(
        Count("pk"), Min("due_at")
    ):
        channel = channels[channel_id]
        told = Alert.objects.filter(kind=kind, channel=channel, resolved_at=None).last()
        newest = waiting.filter(channel=channel).latest("id")
        about = max(newest.id, int(told.about.split()[-1]) if told else 0)
        what = "a case needs" if count == 1 else f"{count:,} cases need"
        when = f"{timezone.localtime(due_at):%H:%M %Z}"
        path = newest.get_absolute_url() if count == 1 else _queue(channel)
        yield on(channel, kind, f"{what} {needed}, by {when}.", path, about)


def _cases(channels: dict[int, Channel], cases: QuerySet[Case], now: datetime) -> Iterator[Alert]:
    counts = cases.filter(closed_at=None).values_list("channel")
    overdue = Count("pk", filter=Q(due_at__lte=now))
    in_doubt = Count("pk", filter=Q(kind=CaseKind.UNKNOWN))
    for channel_id, count, late in counts.annotate(count=in_doubt, late=overdue):
        channel = channels[channel_id]
        if count >= _limits(channel).backlog:
            yield on(channel, Kind.BACKLOG, f"{count:,} rows are in doubt.", _queue(channel))
        if late:
            path = _queue(channel, view="overdue")
            yield on(channel, Kind.OVERDUE, f"cases are past their deadline ({late:,}).", path)
    closed = cases.filter(kind=CaseKind.UNKNOWN, closed_at__gte=now - timedelta(days=1))
    for channel_id, p95 in closed.values_list("channel").annotate(
        p95=figures.time_to_reconcile(0.95)
    ):
        if p95 > (limit := _limits(channels[channel_id]).slow_after):
            summary = f"over 5% of the last day's cases took more than {durations.in_words(limit)}."
            yield on(channels[channel_id], Kind.SLOW, summary, reverse("dashboard"))


def _sending(channels: dict[int, Channel], now: datetime) -> Iterator[Alert]:
    for stall in stalls.current():
        summary = f"it cannot send. {stall} Its rows wait in queued."
        yield on(stall.channel, Kind.STALLED, summary, stall.channel.get_absolute_url())
    gave_up = History.objects.filter(event=Event.EXHAUSTED, at__gte=now - LATELY)
    for channel_id, count in figures.tally(
        gave_up.exclude(intent__caller=ALERTS.name), "channel"
    ).items():
        channel = channels[channel_id]
        summary = f"rows failed after using up their attempts ({count:,} in the last hour)."
        yield on(channel, Kind.EXHAUSTED, summary, _queue(channel, state="failed"))
    stuck = Intent.objects.filter(state=State.QUEUED, due_at__lte=now - QUEUED_TOO_LONG)
    for channel_id in (
        stuck.exclude(caller=ALERTS.name).values_list("channel", flat=True).distinct()
    ):
        if not (channel := channels[channel_id]).flow.paused_at:
            waited = "waited for their caller" if channel.is_callers else "been due"
            summary = f"rows have {waited} for more than {durations.in_words(QUEUED_TOO_LONG)}."
            yield on(channel, Kind.BACKLOG, summary, _queue(channel, state="queued"), "queued")


def _approvals(now: datetime) -> Iterator[Alert]:
    rows = approvals.awaiting().filter(decided_at__lte=now - APPROVE_WITHIN)
    plans = approvals.awaiting_plans().filter(created_at__lte=now - APPROVE_WITHIN)
    waiting: Any = Q(id__in=rows.exclude(intent__caller=ALERTS.name).values("intent__service"))
    for service in Service.objects.filter(waiting | Q(id__in=plans.values("service"))):
        summary = f"{service}: a request is waiting for approval."
        yield Alert(
            service=service, kind=Kind.APPROVALS, summary=summary, path=reverse("approvals")
        )


def _silence() -> Iterator[Alert]:
    if heartbeats.read().silent:
        summary = "No worker has been heard from. Rows are recorded, but may not be sent."
        for service in Service.objects.all():
            yield Alert(service=service, kind=Kind.SILENT, summary=summary, path=reverse("queue"))


def _queue(channel: Channel, **filters: str) -> str:
    return reverse("queue", query={**filters, "channel": channel.name})


def _limits(channel: Channel) -> Alerting:
    return getattr(channel.service, "alerting", None) or Alerting()
