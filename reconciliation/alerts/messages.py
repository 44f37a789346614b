"""An alert as an intent, on the first of its service's routes that is not itself in trouble."""

import html
from typing import Any
from uuid import uuid4

from django.conf import settings

from ledger.access import roles
from ledger.actors import ALERTS
from ledger.errors import Refusal
from ledger.intake import recording, submissions
from ledger.models import Channel, Intent
from ledger.providers.kit.environment import NotConfigured
from reconciliation.alerts import paging
from reconciliation.incidents.outages import GAP
from reconciliation.models import Alert, Incident, Page

# Others go to everyone in the service.
_FOR_OWNERS = (Alert.Kind.APPROVALS, Alert.Kind.UNACKNOWLEDGED)


def send(alert: Alert) -> None:
    """With no usable route the alert stays in the console, and is tried again."""
    alerting = getattr(alert.service, "alerting", None)
    key = f"alert:{alert.id}"
    for route in alerting.routes if alerting else ():
        channel = Channel.objects.select_related("flow").get(name=route["channel"])
        was_tried = Intent.objects.filter(channel=channel, key=key, holds_key=True).exists()
        if was_tried or not _is_usable(channel, alert):
            continue
        dedup_key = uuid4() if route["format"] == "pagerduty" else None
        payload = paging.trigger(alert, dedup_key) if dedup_key else _payload(alert, route)
        sent = submissions.SubmissionBody(
            channel=channel.name, payload=payload, purpose=f"alert-{alert.kind}"
        )
        try:
            submission = submissions.prepare(sent, channel=channel, key=key)
        except Refusal:
            # For example, nobody in the service has an email address.
            continue
        [recorded] = recording.record([submission], actor=ALERTS)
        if not isinstance(recorded, Refusal):
            Alert.objects.filter(id=alert.id).update(message=recorded.intent_id)
            if dedup_key:
                Page.objects.create(dedup_key=dedup_key, alert=alert, message_id=recorded.intent_id)
            return


def _is_usable(channel: Channel, alert: Alert) -> bool:
    if channel == alert.channel or channel.flow.paused_at:
        return False
    try:
        is_same_provider = (
            alert.channel and alert.channel.adapter.address() == channel.adapter.address()
        )
    except NotConfigured:
        is_same_provider = False
    failing = Incident.objects.filter(channel=channel, last_case_at__gte=alert.opened_at - GAP)
    return not (is_same_provider or failing.filter(resolved_at=None).exists())


def _payload(alert: Alert, route: dict[str, Any]) -> dict[str, Any]:
    title, link = alert.get_kind_display(), settings.PUBLIC_URL + alert.path
    if route["format"] == "email":
        audience = [roles.OWNER] if alert.kind in _FOR_OWNERS else []
        people = roles.people(alert.service_id, *audience)
        return {
            "from": route["from"],
            "to": route["to"] or [person.email for person in people if person.email],
            "subject": f"[Onceward] {title}: {alert.channel or alert.service}",
            "text": f"{alert.summary}\n\n{link}\n",
        }
    if route["format"] == "slack":
        return {"text": html.escape(f"*Onceward: {title}*\n{alert.summary}\n{link}", quote=False)}
    return {
        "type": f"alert.{alert.kind}",
        "service": alert.service.name,
        "channel": alert.channel and alert.channel.name,
        "summary": alert.summary,
        "url": link,
        "timestamp": alert.opened_at.isoformat(),
    }
