"""Grouping cases into one incident by channel, cause and time, and saying when it is over."""

from datetime import timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from ledger import db, history
from ledger.actors import ALERTS, SWEEP
from ledger.models import Event, History, Intent
from ledger.states import State
from reconciliation.models import Case, Cause, Incident

# Cases with one cause belong together while no more than this passes between them.
GAP = timedelta(minutes=15)
FEWEST_CASES = 3
# For this long after an outage is resolved, a retry of one of its rows opens it again.
WATCHED_FOR = timedelta(days=30)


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
    _resolve_and_reopen()
    return True


def is_dismissed() -> Q:
    """A dismissal speaks for the row as it then was."""
    entries = History.objects.filter(
        intent=OuterRef("pk"), version=OuterRef("version"), event=Event.DISMISSED
    )
    return Q(Exists(entries), state=State.FAILED)


def unfinished(incident: Incident | OuterRef) -> QuerySet[Intent]:
    """Its rows that have not been accepted, and that nobody chose to drop."""
    rows = Intent.objects.filter(~is_dismissed(), case__incident=incident)
    return rows.exclude(state__in=[State.ACCEPTED, State.CLOSED])


def _resolve_and_reopen() -> None:
    outages, rows = Incident.objects.filter(kind=Incident.Kind.OUTAGE), unfinished(OuterRef("pk"))
    outages.filter(~Exists(rows), resolved_at=None).update(resolved_at=Now())
    # A case that was reopened keeps its incident.
    open_cases = Case.objects.filter(incident=OuterRef("pk"), closed_at=None)
    outages.filter(Exists(open_cases), resolved_at__isnull=False).update(resolved_at=None)
    moved_since = Q(settled_at=None) | Q(settled_at__gt=OuterRef("resolved_at"))
    # With the channel and the states named, the index of states can serve.
    states = [State.QUEUED, State.IN_FLIGHT, State.FAILED]
    retried = rows.filter(moved_since, channel=OuterRef("channel"), state__in=states)
    outages.filter(Exists(retried), resolved_at__gte=Now() - WATCHED_FOR).update(resolved_at=None)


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
