"""Grouping cases into one incident by channel, cause and time, and saying when it is over."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from ledger import db, history
from ledger.actors import ALERTS, SWEEP
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation.models import Case, Cause, Incident

FEWEST_CASES = 3
LULL = timedelta(minutes=1)
# For this long after an outage is resolved, a retry of one of its rows opens it again.
WATCHED_FOR = timedelta(days=30)
# A provider that is down resets some requests, and its proxy answers others with a 502.
_THE_PROVIDERS = (Cause.NO_ANSWER, Cause.UNCLEAR_ANSWER)


@transaction.atomic
def group() -> bool:
    """Returns False if another process is at it."""
    if not db.try_lock("grouping"):
        return False
    loose = (
        Case.objects.of_doubt()
        .filter(Q(closed_at=None) | Q(opened_at__gte=Now() - Incident.GAP), incident=None)
        .exclude(intent__caller=ALERTS.name)
        .exclude(cause=Cause.OWN_ERROR)
        .order_by("opened_at")
        .select_for_update(no_key=True, skip_locked=True, of=["self"])
    )
    runs: defaultdict[tuple[int, str], list[list[Case]]] = defaultdict(list)
    for case in loose:
        own = runs[case.channel_id, _alike(case.cause)[0]]
        if not own or case.opened_at - own[-1][-1].opened_at > Incident.GAP:
            own.append([])
        own[-1].append(case)
    # First, so that new cases do not join an outage whose own are all settled.
    _resolve_and_reopen()
    if sum(_gather(run) for own in runs.values() for run in own):
        _resolve_and_reopen()
    return True


def is_dropped() -> Q:
    """A failed row that was dismissed, or is its caller's business."""
    return Q(~Exists(Case.objects.open().filter(intent=OuterRef("pk"))), state=State.FAILED)


def unfinished(incident: Incident | OuterRef) -> QuerySet[Intent]:
    """Its rows that have not been accepted, and that nobody chose to drop."""
    rows = Intent.objects.filter(~is_dropped(), case__incident=incident)
    return rows.exclude(state__in=[State.ACCEPTED, State.CLOSED])


def _alike(cause: str) -> tuple[str, ...]:
    return _THE_PROVIDERS if cause in _THE_PROVIDERS else (cause,)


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


def _needs_a_new_incident(run: list[Case], earlier: Incident) -> bool:
    """Cases after a resolved outage start another, unless look-ups settled all of them."""
    if not earlier.resolved_at or all(case.closed_at and not case.needed_a_person for case in run):
        return False
    was_seen = earlier.acknowledged_at or earlier.cases.filter(needed_a_person=True).exists()
    return bool(was_seen) or run[0].opened_at - earlier.resolved_at > LULL


def _gather(run: list[Case]) -> bool:
    first, last = run[0], run[-1]
    incident = Incident.objects.filter(
        channel=first.channel_id,
        cause__in=_alike(first.cause),
        last_case_at__gte=first.opened_at - Incident.GAP,
        opened_at__lte=last.opened_at + Incident.GAP,
    ).last()
    if incident is None or _needs_a_new_incident(run, incident):
        if len(run) < FEWEST_CASES:
            return False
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
    if any(case.cause != incident.cause for case in run):
        incident.summary = "The provider did not answer, or answered with errors that prove nothing"
    incident.last_case_at = max(incident.last_case_at or last.opened_at, last.opened_at)
    incident.save(update_fields=["last_case_at", "summary"])
    Case.objects.filter(pk__in=[case.pk for case in run]).update(incident=incident)
    return True
