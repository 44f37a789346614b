"""How an incident's rows stand. Each row is in exactly one bucket, so the counts add up."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.db import models
from django.db.models import Exists, F, Func, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from ledger import db, replay_cover
from ledger.db.compiled import Compiled, param
from ledger.models import Intent
from ledger.states import State
from reconciliation.models import Case, Evidence, Finding, Incident, Origin, Withdrawal
from reconciliation.models.evidence import Resemblance

_BY_A_PERSON = Q(origin=Origin.PERSON)
_CONCLUSIVE = Q(finding__in=[Finding.ACCEPTED, Finding.NOT_ACCEPTED])
_PROBABLE = Q(resemblance=Resemblance.PROBABLE)
# A person's finding, or a file that shows a rival, overtakes a probable match.
_ON_RESEMBLANCE = Q(resemblance__in=[Resemblance.PROBABLE, Resemblance.CONTESTED]) | _BY_A_PERSON
_IDS = Case.objects.filter(incident=param("incident")).values_list("intent", flat=True)
_ENDS = [Compiled(_IDS.order_by(order)[:1]) for order in ("intent", "-intent")]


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


_BY_STATE = models.Case(
    When(state__in=[State.QUEUED, State.IN_FLIGHT], then=Value(Bucket.SENDING)), default="state"
)


class Counted(NamedTuple):
    bucket: Bucket
    rows: int
    # For probable matches, the imports on whose pages they are confirmed.
    imports: tuple[int, ...] = ()

    @property
    def is_open(self) -> bool:
        return self.bucket not in (Bucket.ACCEPTED, Bucket.FAILED, Bucket.CLOSED)


def within(incident: Incident) -> Q:
    return Q(case__incident=incident, id__range=span(incident))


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
    # PostgreSQL answers these two from hash tables, far quicker than it weighs a row's evidence.
    # Most rows of an outage have none, or only searches that found nothing.
    first, last = span(incident)
    steps = _after_its_attempt().filter(intent__gte=first, intent__lte=last)
    has_evidence, may_decide = Exists(steps), Exists(steps.filter(_CONCLUSIVE | _PROBABLE))
    is_weighed = may_decide | Q(withdrawn_through__gt=0) | Q(disregard_evidence_through__gt=0)
    return models.Case(
        When(~Q(state=State.UNKNOWN), then=_BY_STATE),
        When(Q(~has_evidence, withdrawn_through=0), then=Value(Bucket.UNCHECKED)),
        default=Coalesce(models.Case(When(is_weighed, then=_by_evidence())), by_time),
        output_field=models.CharField(),
    )


def listed(incident: Incident, counts: Mapping[str, int]) -> list[Counted]:
    imports = {Bucket.PROBABLE: _imports_to_confirm(incident)} if Bucket.PROBABLE in counts else {}
    return [Counted(bucket, counts.get(bucket, 0), imports.get(bucket, ())) for bucket in Bucket]


def probable_matches(intents: QuerySet[Intent]) -> QuerySet[Any]:
    """The ids of the steps that wait for a person's confirmation, one for each such row."""
    conclusive = _counting().filter(_CONCLUSIVE)
    waiting = intents.filter(_is_probable(), ~Exists(conclusive), state=State.UNKNOWN)
    return waiting.annotate(step=Subquery(_on_resemblance().values("id")[:1])).values("step")


def span(incident: Incident) -> tuple[UUID, UUID]:
    """Its first and last row. Ids sort by age, so only that part of a table need be read."""
    first, last = (end.first(incident=incident.id) or UUID(int=0) for end in _ENDS)
    return first, last


def _imports_to_confirm(incident: Incident) -> tuple[int, ...]:
    steps = probable_matches(own(incident))
    files = Evidence.objects.filter(id__in=steps).order_by("file").values_list("file", flat=True)
    return tuple(files.distinct())


def _on_resemblance() -> QuerySet[Evidence]:
    return _counting().filter(_ON_RESEMBLANCE).order_by("-id")


def _is_probable() -> Q:
    """`Standing.probable_match`, where no finding is conclusive."""
    return Q(Exact(Subquery(_on_resemblance().values("resemblance")[:1]), Resemblance.PROBABLE))


def _after_its_attempt() -> QuerySet[Evidence]:
    steps = Evidence.objects.filter(intent=OuterRef("pk"), after_attempt=OuterRef("attempt_count"))
    # Not a join, which PostgreSQL would make once for each step.
    withdrawn = Q(id__in=Withdrawal.objects.values("evidence"))
    return steps.exclude(withdrawn | Q(resemblance=Resemblance.OUT_OF_SIGHT))


def _counting() -> QuerySet[Evidence]:
    return _after_its_attempt().filter(id__gt=OuterRef("disregard_evidence_through"))


@cache
def _by_evidence() -> Subquery:
    """`Standing.is_contradicted`, `evidence` and `probable_match` in one reading.

    Null where the evidence decides nothing.
    """
    accepted, refused = Q(finding=Finding.ACCEPTED), Q(finding=Finding.NOT_ACCEPTED)
    latest = _counting().alias(
        of_all=_latest(Q(id__isnull=False)),
        accepted=_latest(accepted),
        refused=_latest(refused),
        weighty=_latest(_CONCLUSIVE | _BY_A_PERSON),
        checked=_latest(Q(origin__in=[Origin.PERSON, Origin.IMPORT])),
        compared=_latest(_ON_RESEMBLANCE),
        probable=_latest(_PROBABLE),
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
