"""Keeping PagerDuty in step with an alert: resolved when it ends, triggered again if it returns."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, F, OuterRef, Q

from ledger.providers.pagerduty import MAX_SUMMARY
from ledger.states import State
from reconciliation.models import Alert, PagerDutyAlert
from reconciliation.notifications import routes

# The dedup key makes a repeat harmless, so a lost event is sent again.
REPEAT_AFTER, MOST_REPEATS = timedelta(minutes=1), 5


def trigger(alert: Alert, dedup_key: UUID) -> dict[str, Any]:
    link = {"href": settings.PUBLIC_URL + alert.path, "text": "Open in Onceward"}
    return {
        "event_action": "trigger",
        "dedup_key": str(dedup_key),
        "client": "Onceward",
        "links": [link] if settings.PUBLIC_URL else [],
        "payload": {
            "summary": f"{alert.get_kind_display()}: {alert.summary}"[:MAX_SUMMARY],
            "source": str(alert.channel or alert.service),
            "severity": "critical" if alert.is_urgent else "warning",
            "timestamp": alert.opened_at.isoformat(),
            "group": alert.service.name,
            "class": str(alert.kind),
        },
    }


def sync(now: datetime) -> None:
    # Symptoms that were folded into an alert have no PagerDuty alert but its own.
    its_own = Q(id=OuterRef("alert")) | Q(folded_into=OuterRef("alert"))
    remote_alerts = PagerDutyAlert.objects.annotate(
        stands=Exists(Alert.objects.filter(its_own, resolved_at=None))
    )
    lost = Q(
        message__state__in=[State.FAILED, State.UNKNOWN],
        message__created_at__lte=now - REPEAT_AFTER,
        repeats__lt=MOST_REPEATS,
    )
    # One event at a time, or a resolve could overtake its trigger.
    due = remote_alerts.filter(~Q(is_open=F("stands")) | lost).exclude(
        message__state__in=[State.QUEUED, State.IN_FLIGHT]
    )
    for remote in due.select_related("alert__service", "alert__channel", "message__channel"):
        _send(remote, is_open=remote.stands)


def _send(remote: PagerDutyAlert, *, is_open: bool) -> None:
    alert, channel = remote.alert, remote.message.channel
    resolve = {"event_action": "resolve", "dedup_key": str(remote.dedup_key)}
    if intent_id := routes.record(
        alert.service_id,
        channel,
        trigger(alert, remote.dedup_key) if is_open else resolve,
        name=f"alert:{alert.id}:after:{remote.message_id}",
        purpose=f"alert-{alert.kind}",
    ):
        remote.repeats = remote.repeats + 1 if is_open == remote.is_open else 0
        remote.is_open, remote.message_id = is_open, intent_id
        remote.save()
