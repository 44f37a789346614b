"""An alert as an intent, on the first of its service's routes that is not itself in trouble."""

import html
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings

from ledger.access import roles
from reconciliation.alerts import pagerduty_sync
from reconciliation.models import Alert, PagerDutyAlert
from reconciliation.notifications import routes

# Others go to everyone in the service.
_FOR_OWNERS = (Alert.Kind.APPROVALS, Alert.Kind.UNACKNOWLEDGED)


def send(alert: Alert) -> None:
    """With no usable route the alert stays in the console, and is tried again."""
    dedup_key = uuid4()
    sent = routes.send(
        alert.service_id,
        routes.of(alert.service_id),
        lambda route: _payload(alert, route, dedup_key),
        name=f"alert:{alert.id}",
        purpose=f"alert-{alert.kind}",
        about=alert.channel,
    )
    if sent:
        Alert.objects.filter(id=alert.id).update(message=sent.intent_id)
    if sent and sent.route["format"] == "pagerduty":
        PagerDutyAlert.objects.create(dedup_key=dedup_key, alert=alert, message_id=sent.intent_id)


def _payload(alert: Alert, route: routes.Route, dedup_key: UUID) -> dict[str, Any]:
    if route["format"] == "pagerduty":
        return pagerduty_sync.trigger(alert, dedup_key)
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
