"""Grouping cases into one incident by channel, cause and time, and what people add to it."""

from datetime import timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from ledger import db, history, roles
from ledger.actors import ALERTS, SWEEP, Actor
from ledger.models import Event, History
from reconciliation.models import Case, Cause, Incident

# Cases with one cause belong together while no more than this passes between them.
GAP = timedelta(minutes=15)
FEWEST_CASES = 3


@transaction.atomic
def group() -> bool:
    """Returns False if another process is at it."""
    if not db.try_lock("grouping"):
        return False
    loose = (
        Case.objects.filter(Q(closed_at=None) | Q(opened_at__gte=Now() - GAP), incident=None)
        .exclude(intent__caller=ALERTS.name)
        .order_by("channel", "cause", "opened_at")
        .select_for_update(no_key=True, skip_locked=True, of=["self"])
    )
    for _, alike in groupby(loose, lambda case: (case.channel_id, case.cause)):
        run: list[Case] = []
        for case in alike:
            if run and case.opened_at - run[-1].opened_at > GAP:
                _gather(run)
                run = []
            run.append(case)
        _gather(run)
    open_cases = Case.objects.filter(incident=OuterRef("pk"), closed_at=None)
    outages = Incident.objects.filter(kind=Incident.Kind.OUTAGE)
    outages.filter(~Exists(open_cases), resolved_at=None).update(resolved_at=Now())
    return True


def _gather(run: list[Case]) -> None:
    first, last = run[0], run[-1]
    incident = Incident.objects.filter(
        channel=first.channel_id,
        cause=first.cause,
        last_case_at__gte=first.opened_at - GAP,
        opened_at__lte=last.opened_at + GAP,
    ).last()
    if incident is None:
        if len(run) < FEWEST_CASES:
            return
        incident = Incident.objects.create(
            kind=Incident.Kind.OUTAGE,
            service_id=first.service_id,
            channel_id=first.channel_id,
            cause=first.cause,
            summary=Cause(first.cause).label,
            opened_at=first.opened_at,
        )
        _record(incident, Event.INCIDENT, SWEEP, incident.summary)
    incident.last_case_at = max(incident.last_case_at or last.opened_at, last.opened_at)
    incident.resolved_at = None
    incident.save(update_fields=["last_case_at", "resolved_at"])
    Case.objects.filter(pk__in=[case.pk for case in run]).update(incident=incident)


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
    _record(incident, Event.NOTE, actor, history.words(note, "note"))


def notes(incident_id: int) -> QuerySet[History]:
    return History.objects.filter(event=Event.NOTE, detail__incident=incident_id).order_by("-id")


def timeline(incident: Incident) -> QuerySet[History]:
    """What was done to the incident, and to its channel while it lasted. Newest first."""
    during = Q(channel=incident.channel_id, at__gte=incident.opened_at - timedelta(minutes=1))
    if incident.resolved_at:
        during &= Q(at__lte=incident.resolved_at + GAP)
    channel_events = Q(event__in=[Event.PAUSED, Event.RESUMED, Event.IMPORTED]) & during
    own = Q(event__in=[Event.INCIDENT, Event.ACKNOWLEDGED, Event.NOTE, Event.PLAN])
    own &= Q(detail__incident=incident.id)
    return History.objects.filter(channel_events | own).order_by("-id")


def _record(incident: Incident, event: Event, actor: Actor, reason: str) -> None:
    history.record_for_channel(incident.channel, event, actor, reason, incident=incident.id)
