"""Grouping cases into one incident by channel, cause and time."""

from datetime import timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now

from ledger import db, history
from ledger.actors import ALERTS, SWEEP
from ledger.models import Event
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
    # A case that was reopened keeps its incident.
    outages.filter(Exists(open_cases), resolved_at__isnull=False).update(resolved_at=None)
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
        history.record_for_channel(
            incident.channel, Event.INCIDENT, SWEEP, incident.summary, incident=incident.id
        )
    incident.last_case_at = max(incident.last_case_at or last.opened_at, last.opened_at)
    incident.resolved_at = None
    incident.save(update_fields=["last_case_at", "resolved_at"])
    Case.objects.filter(pk__in=[case.pk for case in run]).update(incident=incident)
