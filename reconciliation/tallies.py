"""An outage's figures, which workers precompute for the large ones.

Each open page asks every five seconds. A count scans all the rows, and takes three times as long
once an import has given each a finding.
"""

from datetime import datetime, timedelta

from django.db.models import Q
from django.db.models.functions import Now
from pydantic import BaseModel

from ledger import db
from ledger.models import Event, History
from ledger.models.history import BY_A_PERSON
from reconciliation.incidents import journal, report
from reconciliation.models import Incident, KeptTally
from reconciliation.plans import progress as plans

# Up to this many rows are counted quickly enough for someone who is waiting.
MOST_COUNTED_INLINE = 2000
# Workers count far more often, so an older tally means that they have stopped.
KEPT_FOR = timedelta(minutes=1)
ON_MANY_ROWS = [Event.IMPORTED, Event.IMPORT_WITHDRAWN, Event.PLAN]
ON_ONE_ROW = [
    Event.EVIDENCE,
    Event.EVIDENCE_WITHDRAWN,
    Event.DECIDED,
    Event.APPROVAL_REQUESTED,
    Event.APPROVED,
    Event.REJECTED,
    Event.WITHDRAWN,
    Event.RETRIED,
    Event.CANCELLED,
    Event.DISMISSED,
]


class Tally(BaseModel):
    at: datetime
    peoples_changes: int
    progress: report.Progress
    # For each plan that lists one of its rows.
    plan_results: dict[int, dict[str, int]]


def count(incident: Incident) -> Tally:
    at = db.now()
    return Tally(
        at=at,
        # Before the rows are read, so that whatever they miss is missing from this too.
        peoples_changes=_count_peoples_changes(incident, at),
        progress=report.progress(incident),
        plan_results={p.id: plans.in_all(plans.count(p)) for p in journal.plans(incident)},
    )


def precomputed(incident: Incident) -> Tally | None:
    """None once someone has acted, since they expect to see what they did."""
    recent = KeptTally.objects.filter(
        incident=incident, incident__resolved_at=None, at__gte=Now() - KEPT_FOR
    )
    found = recent.values_list("figures", flat=True).first()
    if found is None:
        return None
    tally = Tally.model_validate_json(found)
    return tally if tally.peoples_changes == _count_peoples_changes(incident, tally.at) else None


def precompute() -> None:
    KeptTally.objects.filter(at__lt=Now() - KEPT_FOR).delete()
    for incident in Incident.objects.filter(kind=Incident.Kind.OUTAGE, resolved_at=None):
        if incident.cases.all()[MOST_COUNTED_INLINE:].exists():
            tally = count(incident)
            columns = {"at": tally.at, "figures": tally.model_dump_json()}
            KeptTally.objects.update_or_create(incident=incident, defaults=columns)


def _count_peoples_changes(incident: Incident, around: datetime) -> int:
    """A count and not a time, because an entry is committed some while after it is dated."""
    on_its_channel = Q(event__in=ON_ONE_ROW, channel=incident.channel_id) & BY_A_PERSON
    recent = History.objects.filter(service=incident.service_id, at__gte=around - KEPT_FOR)
    return recent.filter(Q(event__in=ON_MANY_ROWS) | on_its_channel).count()
