"""An outage's figures, which take a reading of all its rows. Workers count the large ones ahead."""

from datetime import datetime, timedelta

from django.db.models.functions import Now
from pydantic import BaseModel

from ledger import db
from reconciliation.incidents import buckets, figures, journal, report
from reconciliation.models import Incident, KeptTally
from reconciliation.plans import progress

# Up to this many rows are counted quickly enough for someone who is waiting.
MOST_COUNTED_ON_SIGHT = 2000
# Workers count far more often, so an older tally means that they have stopped.
KEPT_FOR = timedelta(minutes=1)


class Tally(BaseModel):
    at: datetime
    standing: report.Standing
    amounts_in_doubt: list[figures.Subtotal]
    # For each plan that lists one of its rows.
    plan_results: dict[int, dict[str, int]]


def count(incident: Incident) -> Tally:
    return Tally(
        at=db.now(),
        standing=report.standing(incident),
        amounts_in_doubt=figures.subtotals(buckets.own(incident).filter(report.OPEN_CASE)),
        plan_results={p.id: progress.in_all(progress.count(p)) for p in journal.plans(incident)},
    )


def kept(incident: Incident) -> Tally | None:
    recent = KeptTally.objects.filter(
        incident=incident, incident__resolved_at=None, at__gte=Now() - KEPT_FOR
    )
    found = recent.values_list("figures", flat=True).first()
    return None if found is None else Tally.model_validate_json(found)


def count_ahead() -> None:
    KeptTally.objects.filter(at__lt=Now() - KEPT_FOR).delete()
    for incident in Incident.objects.filter(kind=Incident.Kind.OUTAGE, resolved_at=None):
        if incident.cases.all()[MOST_COUNTED_ON_SIGHT:].exists():
            tally = count(incident)
            columns = {"at": tally.at, "figures": tally.model_dump_json()}
            KeptTally.objects.update_or_create(incident=incident, defaults=columns)
