"""How an incident's rows stand. Each row is in exactly one bucket, so the counts add up."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Exists, F, Func, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from ledger import db, replay_cover
from ledger.models import Intent
from ledger.states import State
from reconciliation.models import Evidence, Finding, Incident, Origin
from reconciliation.models.evidence import Resemblance

_BY_A_PERSON = Q(origin=Origin.PERSON)
# A person's finding, or a file that shows a rival, overtakes a probable match.
_ON_RESEMBLANCE = Q(resemblance__in=[Resemblance.PROBABLE, Resemblance.CONTESTED]) | _BY_A_PERSON


class Bucket(models.TextChoices):
    UNCHECKED = "unchecked", "Not checked yet"
    CONTRADICTED = "contradicted", "Contradicted, so plans skip them"
    FOUND_ACCEPTED = "found_accepted", "Found accepted, to be marked"
    PROVEN_UNSENT = "proven_unsent", "Proven not sent, to be marked"
    PROBABLE = "probable", "Probable match, for a person to confirm"
    REPLAYABLE = "replayable", "Replayable under a live key"
    NO_LONGER_USEFUL = "no_longer_useful", "No longer useful"
    UNDECIDABLE = "undecidable", "Undecidable without a judgement"
    SENDING = "sending", "Being sent again"
    ACCEPTED = "accepted", "Accepted"
    FAILED = "failed", "Failed, safe to retry"
    CLOSED = "closed", "Closed without sending"


class Counted(NamedTuple):
    bucket: Bucket
    rows: int
    # For probable matches, the imports on whose pages they are confirmed.
    imports: tuple[int, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.bucket not in (Bucket.ACCEPTED, Bucket.FAILED, Bucket.CLOSED)


def within(incident: Incident) -> Q:
    """The incident's rows. Ids sort by age, so with their span named only that part is read."""
    ids = incident.cases.order_by("intent").values_list("intent", flat=True)
    span = Q(id__range=(first, ids.last())) if (first := ids.first()) else Q()
    return Q(case__incident=incident) & span


def own(incident: Incident) -> QuerySet[Intent]:
    return Intent.objects.filter(within(incident))


def bucket_of(incident: Incident) -> models.Case:
    """The bucket of one of the incident's rows."""
    now = db.now()
    by_time = models.Case(
        When(expires_at__lte=now, then=Value(Bucket.NO_LONGER_USEFUL)),
        When(replay_cover.certainly_covered(incident.channel, now), then=Value(Bucket.REPLAYABLE)),
        default=Value(Bucket.UNDECIDABLE),
    )
    # Far cheaper than weighing a row's evidence, which most rows of a new outage lack.
    has_evidence = Exists(Evidence.objects.filter(intent=OuterRef("pk")))
    return models.Case(
        When(state__in=[State.QUEUED, State.IN_FLIGHT], then=Value(Bucket.SENDING)),
        When(~Q(state=State.UNKNOWN), then=F("state")),
        When(Q(~has_evidence, withdrawn_through=0), then=Value(Bucket.UNCHECKED)),
        default=Coalesce(_by_evidence(), by_time),
        output_field=models.CharField(),
    )


def rows(incident: Incident) -> QuerySet[Intent]:
    """The incident's rows, each with its `bucket`."""
    return own(incident).annotate(bucket=bucket_of(incident))


def listed(incident: Incident, counts: Mapping[str, int]) -> list[Counted]:
    imports = {Bucket.PROBABLE: _imports_to_confirm(incident)} if Bucket.PROBABLE in counts else {}
    return [Counted(bucket, counts.get(bucket, 0), imports.get(bucket, ())) for bucket in Bucket]


def probable_matches(intents: QuerySet[Intent]) -> QuerySet[Any]:
    """The ids of the steps that wait for a person's confirmation, one for each such row."""
    conclusive = _counting().filter(finding__in=[Finding.ACCEPTED, Finding.NOT_ACCEPTED])
    waiting = intents.filter(_is_probable(), ~Exists(conclusive), state=State.UNKNOWN)
    return waiting.annotate(step=Subquery(_on_resemblance().values("id")[:1])).values("step")


def _imports_to_confirm(incident: Incident) -> tuple[int, ...]:
    steps = probable_matches(own(incident))
    files = Evidence.objects.filter(id__in=steps).order_by("file").values_list("file", flat=True)
    return tuple(files.distinct())


def _on_resemblance() -> QuerySet[Evidence]:
    return _counting().filter(_ON_RESEMBLANCE).order_by("-id")


def _is_probable() -> Q:
    """`Standing.probable_match`, where no finding is conclusive."""
    return Q(Exact(Subquery(_on_resemblance().values("resemblance")[:1]), Resemblance.PROBABLE))


def _counting() -> QuerySet[Evidence]:
    return Evidence.objects.filter(
        intent=OuterRef("pk"),
        after_attempt=OuterRef("attempt_count"),
        id__gt=OuterRef("disregard_evidence_through"),
        withdrawal=None,
    ).exclude(resemblance=Resemblance.OUT_OF_SIGHT)


def _by_evidence() -> Subquery:
    """`Standing.is_contradicted`, `evidence` and `probable_match` in one reading.

    Null where the evidence decides nothing.
    """
    accepted, refused = Q(finding=Finding.ACCEPTED), Q(finding=Finding.NOT_ACCEPTED)
    latest = _counting().alias(
        of_all=_latest(Q(id__isnull=False)),
        accepted=_latest(accepted),
        refused=_latest(refused),
        weighty=_latest(accepted | refused | _BY_A_PERSON),
        checked=_latest(Q(origin__in=[Origin.PERSON, Origin.IMPORT])),
        compared=_latest(_ON_RESEMBLANCE),
        probable=_latest(Q(resemblance=Resemblance.PROBABLE)),
    )
    reopened = Q(Exact(OuterRef("withdrawn_through"), OuterRef("attempt_count")))
    bucket = models.Case(
        When(reopened & Q(checked__isnull=True), then=Value(Bucket.CONTRADICTED)),
        When(of_all__isnull=True, then=Value(Bucket.UNCHECKED)),
        When(Q(accepted__isnull=False, refused__isnull=False), then=Value(Bucket.CONTRADICTED)),
        When(accepted__isnull=False, then=Value(Bucket.FOUND_ACCEPTED)),
        When(refused=F("weighty"), then=Value(Bucket.PROVEN_UNSENT)),
        When(probable=F("compared"), then=Value(Bucket.PROBABLE)),
    )
    return Subquery(latest.order_by().values(bucket=bucket))


def _latest(kind: Q) -> Func:
    """Not `Max`, with which Django would group, and give no answer for a row with no evidence."""
    return Func(models.Case(When(kind, then="id")), function="max")
