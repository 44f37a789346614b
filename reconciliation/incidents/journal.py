"""What people add to an incident of any kind, and its timeline."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import JSONField, Q, QuerySet
from django.db.models.functions import Cast, Now

from ledger import history
from ledger.access import roles
from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.models import Event, History
from reconciliation.models import Incident, Plan, PlanItem

_ITS_ID = Cast(param("incident"), JSONField())
_NOTES = Compiled(
    History.objects.filter(event=Event.NOTE, detail__incident=_ITS_ID).order_by("-id")[:1]
)


@transaction.atomic
def acknowledge(incident: Incident, *, actor: Actor) -> None:
    """Someone has it in hand. For a duplicate, that is all that the ledger can ask."""
    roles.require_member(actor, incident.service_id)
    changes = {"acknowledged_by": actor.name, "acknowledged_at": Now()}
    if incident.kind != Incident.Kind.OUTAGE:
        changes["resolved_at"] = Now()
    if Incident.objects.filter(id=incident.id, acknowledged_at=None).update(**changes):
        _record(incident, Event.ACKNOWLEDGED, actor, "")


def add_note(incident: Incident, *, actor: Actor, note: str) -> None:
    roles.require_member(actor, incident.service_id)
    _record(incident, Event.NOTE, actor, history.validate_text(note, "note"))


def latest_note(incident_id: int) -> History | None:
    return _NOTES.first(incident=str(incident_id))


def plans(incident: Incident, known: Collection[int] | None = None) -> QuerySet[Plan]:
    """Those with any of its rows, wherever they were made, unless they are known. Newest first."""
    listing = PlanItem.objects.filter(intent__case__incident=incident).values("plan")
    found = Plan.objects.filter(
        Q(incident=incident) | Q(id__in=listing if known is None else known)
    )
    return found.exclude(status=Plan.Status.CANCELLED, reason="").order_by("-id")


def timeline(incident: Incident, known_plans: Collection[int] | None = None) -> QuerySet[History]:
    """What was done to the incident, and to its channel while it lasted. Newest first."""
    during = Q(channel=incident.channel_id, at__gte=incident.opened_at - timedelta(minutes=1))
    if incident.resolved_at:
        during &= Q(at__lte=incident.resolved_at + Incident.GAP)
    channel_events = (
        Q(event__in=[Event.PAUSED, Event.RESUMED, Event.IMPORTED, Event.IMPORT_WITHDRAWN]) & during
    )
    own = Q(event__in=[Event.INCIDENT, Event.ACKNOWLEDGED, Event.NOTE])
    own &= Q(detail__incident=incident.id)
    own |= Q(event=Event.PLAN, detail__plan__in=[plan.id for plan in plans(incident, known_plans)])
    return History.objects.filter(channel_events | own).order_by("-id")


def _record(incident: Incident, event: Event, actor: Actor, reason: str) -> None:
    history.record_for_channel(incident.channel, event, actor, reason, incident=incident.id)
