"""Onceward's own messages to a service's people, as rows on the service's alert routes.

A route may be another service's channel. The row belongs to the service that it is about.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from ledger.actors import ALERTS
from ledger.errors import Refusal
from ledger.intake import recording, submissions
from ledger.models import Channel, Intent
from ledger.providers.kit.environment import NotConfigured
from reconciliation.models import Alerting, Incident

Route = dict[str, Any]

# Stored keys were made with this salt, so it never changes.
_KEY_SALT = "reconciliation.routes"


class Sent(NamedTuple):
    intent_id: UUID
    route: Route


def of(*service_ids: int) -> list[Route]:
    """In the order in which they are tried."""
    listed = Alerting.objects.filter(service__in=service_ids).values_list("routes", flat=True)
    return [route for routes in listed for route in routes]


def send(
    service_id: int,
    routes: list[Route],
    payload: Callable[[Route], Any],
    *,
    name: str,
    purpose: str,
    about: Channel | None = None,
) -> Sent | None:
    """On the first route that can work, and has not been tried for the message of this name."""
    for route in routes:
        channel = Channel.objects.select_related("flow").get(name=route["channel"])
        was_tried = Intent.objects.filter(channel=channel, key=_key(name), holds_key=True).exists()
        if was_tried or not _is_usable(channel, about):
            continue
        if intent_id := record(service_id, channel, payload(route), name=name, purpose=purpose):
            return Sent(intent_id, route)
    return None


def record(
    service_id: int, channel: Channel, payload: Any, *, name: str, purpose: str
) -> UUID | None:
    """None if the channel will not take it, as when nobody has an email address."""
    sent = submissions.SubmissionBody(channel=channel.name, payload=payload, purpose=purpose)
    try:
        submission = submissions.prepare(sent, channel=channel, key=_key(name))
    except Refusal:
        return None
    # Under this name it raises no alert, incident, callback or further mail.
    [recorded] = recording.record([replace(submission, service_id=service_id)], actor=ALERTS)
    return None if isinstance(recorded, Refusal) else recorded.intent_id


def _key(name: str) -> str:
    """The channel's own callers share its keys, and must not be able to take this one first."""
    return f"{name}:{salted_hmac(_KEY_SALT, name, algorithm='sha256').hexdigest()[:12]}"


def _is_usable(channel: Channel, about: Channel | None) -> bool:
    if channel == about or channel.flow.paused_at:
        return False
    try:
        is_same_provider = about and about.adapter.address() == channel.adapter.address()
    except NotConfigured:
        is_same_provider = False
    failing = Incident.objects.filter(channel=channel, last_case_at__gte=Now() - Incident.GAP)
    return not (is_same_provider or failing.filter(resolved_at=None).exists())
