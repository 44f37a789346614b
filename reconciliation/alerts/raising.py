"""Opening and resolving alerts. Related ones are folded together, and share one message."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from ledger import db
from ledger.models import History, Suppression
from ledger.models.history import ROUTINE
from ledger.states import State
from reconciliation.alerts import conditions, messages, pagerduty_sync
from reconciliation.incidents import outages
from reconciliation.models import Alert

Kind = Alert.Kind
# A condition that comes back within this time is the same trouble, and sends nothing new.
SAME_TROUBLE = timedelta(minutes=15)
FOLD_WITHIN = timedelta(hours=1)
# An incident is news of its own, unless it comes this soon after word of its own symptoms.
SAME_OUTAGE = timedelta(minutes=5)
# Within `SAME_TROUBLE`, on one channel. Those that follow share the next message.
MOST_MESSAGES_OF_A_KIND = 3
# For a route to take a message, before the next is tried too. A repeat is better than silence.
PATIENCE = timedelta(seconds=20)
LATELY = timedelta(seconds=15)
# These are symptoms of an incident on their channel, or of one another.
_SYMPTOMS = (Kind.INCIDENT, Kind.PAUSED, Kind.BACKLOG, Kind.OVERDUE, Kind.SLOW, Kind.EXHAUSTED)


def has_recent_activity() -> bool:
    """Whether anything has happened lately. What time alone changes can wait longer."""
    since = timezone.now() - LATELY
    records: list[Any] = [History, Suppression, *ROUTINE]
    return any(model.objects.filter(at__gt=since).exists() for model in records)


def check() -> None:
    # Going on without the incident would raise its symptoms in its place.
    if not outages.group():
        return
    with transaction.atomic():
        if not db.try_lock("alerts"):
            return
        now = db.now()
        others = conditions.other_than_incidents(now)
        # Again, because those may count cases that were committed a moment ago.
        if not outages.group():
            return
        recent = Alert.objects.filter(Q(resolved_at=None) | Q(resolved_at__gte=now - SAME_TROUBLE))
        known = {(a.service_id, a.kind, a.about): a for a in recent.order_by("id")}
        standing: list[Alert] = []
        for found in (*conditions.incidents(now), *others):
            key = (found.service_id, found.kind, found.about)
            alert = known.get(key) or _throttling_alert(found, known.values(), now)
            alert = alert or known.setdefault(key, found)
            if alert.id is None:
                alert.opened_at, alert.folded_into = (
                    now,
                    _already_notified(alert, known.values(), now),
                )
                alert.save()
            elif alert.resolved_at or alert.summary != found.summary:
                Alert.objects.filter(id=alert.id).update(resolved_at=None, summary=found.summary)
            alert.resolved_at = None
            standing.append(alert)
        live = Alert.objects.filter(resolved_at=None)
        live.exclude(id__in=[alert.id for alert in standing]).update(resolved_at=now)
        unsent = Q(folded_into__message=None, folded_into__resolved_at__isnull=False)
        live.filter(unsent).update(folded_into=None)
        lost = Q(message__state__in=[State.FAILED, State.UNKNOWN])
        slow = Q(
            message__state__in=[State.QUEUED, State.IN_FLIGHT],
            message__created_at__lte=now - PATIENCE,
        )
        untold = live.filter(Q(message=None) | lost | slow, folded_into=None)
        for alert in untold.select_related("service__alerting", "channel"):
            messages.send(alert)
        pagerduty_sync.sync(now)


def _throttling_alert(new: Alert, others: Iterable[Alert], now: datetime) -> Alert | None:
    """The open alert that stands for this one, while they come too fast to tell singly."""
    if new.kind not in (Kind.DUPLICATE, Kind.CRITICAL, Kind.APPROVALS) or not new.channel_id:
        return None
    alike = [a for a in others if (a.kind, a.channel_id) == (new.kind, new.channel_id)]
    if sum(now - alert.opened_at < SAME_TROUBLE for alert in alike) < MOST_MESSAGES_OF_A_KIND:
        return None
    return next((alert for alert in alike if not alert.resolved_at), None)


def _already_notified(new: Alert, others: Iterable[Alert], now: datetime) -> Alert | None:
    if new.kind not in _SYMPTOMS:
        return None
    for other in others:
        if other is new or other.folded_into_id or other.resolved_at:
            continue
        is_alike = other.channel_id == new.channel_id and other.kind in _SYMPTOMS
        if is_alike and _covers(other, new, now):
            return other
    return None


def _covers(other: Alert, new: Alert, now: datetime) -> bool:
    if new.kind == Kind.INCIDENT:
        is_its_own = other.kind in (Kind.INCIDENT, Kind.PAUSED, Kind.BACKLOG)
        return is_its_own and now - other.opened_at < SAME_OUTAGE
    if new.kind == Kind.PAUSED and conditions.BY_ITSELF in new.about:
        # Only an incident's message that has yet to go can say that sending has stopped.
        return other.kind == Kind.INCIDENT and other.message_id is None
    return other.kind == Kind.INCIDENT or now - other.opened_at < FOLD_WITHIN
