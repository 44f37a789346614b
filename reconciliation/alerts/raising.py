"""Opening and resolving alerts: one message for one piece of trouble."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from ledger import db
from ledger.models import History, Suppression
from ledger.states import State
from reconciliation.alerts import conditions, messages
from reconciliation.incidents import outages
from reconciliation.models import Alert

Kind = Alert.Kind
# A condition that comes back within this time is the same trouble, and sends nothing new.
SAME_TROUBLE = timedelta(minutes=15)
FOLD_WITHIN = timedelta(hours=1)
LATELY = timedelta(seconds=15)
# These are symptoms of an incident on their channel, or of one another.
_SYMPTOMS = (Kind.INCIDENT, Kind.PAUSED, Kind.BACKLOG, Kind.OVERDUE, Kind.SLOW, Kind.EXHAUSTED)


def may_have_news() -> bool:
    """Whether anything has happened lately. What time alone changes can wait longer."""
    since = timezone.now() - LATELY
    return any(model.objects.filter(at__gt=since).exists() for model in (History, Suppression))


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
            alert = known.setdefault((found.service_id, found.kind, found.about), found)
            if alert.id is None:
                alert.opened_at, alert.folded_into = now, _already_told(alert, known.values(), now)
                alert.save()
            elif alert.resolved_at or alert.summary != found.summary:
                Alert.objects.filter(id=alert.id).update(resolved_at=None, summary=found.summary)
            standing.append(alert)
        live = Alert.objects.filter(resolved_at=None)
        live.exclude(id__in=[alert.id for alert in standing]).update(resolved_at=now)
        unsent = Q(folded_into__message=None, folded_into__resolved_at__isnull=False)
        live.filter(unsent).update(folded_into=None)
        untold = live.filter(Q(message=None) | Q(message__state=State.FAILED), folded_into=None)
        for alert in untold.select_related("service__alerting", "channel"):
            messages.send(alert)


def _already_told(new: Alert, others: Iterable[Alert], now: datetime) -> Alert | None:
    if new.kind not in _SYMPTOMS:
        return None
    for other in others:
        if other is new or other.folded_into_id or other.resolved_at:
            continue
        if other.channel_id == new.channel_id and other.kind in _SYMPTOMS:
            explains_it = other.kind == Kind.INCIDENT and new.kind != Kind.INCIDENT
            if explains_it or now - other.opened_at < FOLD_WITHIN:
                return other
    return None
