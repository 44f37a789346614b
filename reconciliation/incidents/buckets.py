"""How an incident's rows stand. Each row is in exactly one bucket, so the counts add up."""

from typing import Any, NamedTuple

from django.db import models
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.lookups import Exact

from ledger import db, replay_cover
from ledger.models import Intent
from ledger.states import State
from reconciliation.models import Evidence, Finding, Incident, Origin
from reconciliation.models.evidence import Resemblance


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


def rows(incident: Incident) -> QuerySet[Intent]:
    """The incident's rows, each with its `bucket`."""
    now = db.now()
    bucket = models.Case(
        When(state__in=[State.QUEUED, State.IN_FLIGHT], then=Value(Bucket.SENDING)),
        When(~Q(state=State.UNKNOWN), then=F("state")),
        When(_is_contradicted(), then=Value(Bucket.CONTRADICTED)),
        When(finding=Finding.ACCEPTED, then=Value(Bucket.FOUND_ACCEPTED)),
        When(finding=Finding.NOT_ACCEPTED, then=Value(Bucket.PROVEN_UNSENT)),
        When(finding=None, then=Value(Bucket.UNCHECKED)),
        When(_is_probable(), then=Value(Bucket.PROBABLE)),
        When(expires_at__lte=now, then=Value(Bucket.NO_LONGER_USEFUL)),
        When(replay_cover.surely_holds(incident.channel, now), then=Value(Bucket.REPLAYABLE)),
        default=Value(Bucket.UNDECIDABLE),
        output_field=models.CharField(),
    )
    own = Intent.objects.filter(case__incident=incident)
    return own.alias(finding=_standing_finding()).annotate(bucket=bucket)


def count(incident: Incident) -> list[Counted]:
    counts = dict(rows(incident).values_list("bucket").annotate(Count("id")))  # type: ignore[misc]
    imports = {Bucket.PROBABLE: _imports_to_confirm(incident)} if Bucket.PROBABLE in counts else {}
    return [Counted(bucket, counts.get(bucket, 0), imports.get(bucket, ())) for bucket in Bucket]


def probable_matches(intents: QuerySet[Intent]) -> QuerySet[Any]:
    """The ids of the steps that wait for a person's confirmation, one for each such row."""
    conclusive = _counting().filter(finding__in=[Finding.ACCEPTED, Finding.NOT_ACCEPTED])
    waiting = intents.filter(_is_probable(), ~Exists(conclusive), state=State.UNKNOWN)
    return waiting.annotate(step=Subquery(_on_resemblance().values("id")[:1])).values("step")


def _imports_to_confirm(incident: Incident) -> tuple[int, ...]:
    steps = probable_matches(Intent.objects.filter(case__incident=incident))
    files = Evidence.objects.filter(id__in=steps).order_by("file").values_list("file", flat=True)
    return tuple(files.distinct())


def _on_resemblance() -> QuerySet[Evidence]:
    """A person's finding, or a file that shows a rival, overtakes a probable match."""
    compared = Q(resemblance__in=[Resemblance.PROBABLE, Resemblance.CONTESTED])
    return _counting().filter(compared | Q(origin=Origin.PERSON)).order_by("-id")


def _is_probable() -> Q:
    """`gate.has_probable_match`, where no finding is conclusive."""
    return Q(Exact(Subquery(_on_resemblance().values("resemblance")[:1]), Resemblance.PROBABLE))


def _counting() -> QuerySet[Evidence]:
    return Evidence.objects.filter(
        intent=OuterRef("pk"),
        after_attempt=OuterRef("attempt_count"),
        id__gt=OuterRef("case__disregard_evidence_through"),
        withdrawal=None,
    )


def _standing_finding() -> Any:
    """`gate.standing_evidence`, for many rows at once, where nothing is contradicted."""
    weighty = Q(finding__in=[Finding.ACCEPTED, Finding.NOT_ACCEPTED]) | Q(origin=Origin.PERSON)
    first = models.ExpressionWrapper(weighty, output_field=models.BooleanField())
    return Subquery(_counting().order_by(first.desc(), "-id").values("finding")[:1])


def _is_contradicted() -> Q:
    """`gate.is_contradicted`, likewise."""
    accepted, refused = (
        Exists(_counting().filter(finding=found))
        for found in (Finding.ACCEPTED, Finding.NOT_ACCEPTED)
    )
    checked = Exists(_counting().filter(origin__in=[Origin.PERSON, Origin.IMPORT]))
    reopened = Q(withdrawn_through=F("attempt_count"))
    return (reopened & ~checked) | (accepted & (refused | ~Q(finding=Finding.ACCEPTED)))
