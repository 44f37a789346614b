"""Finding a person's name in what was typed or uploaded, and removing it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from django.db import models, transaction
from django.db.models import F, Q, QuerySet, Value

from console.audit import erasures
from console.erasure.mentions import Names
from console.models import SavedView, SpentForm
from ledger import db, history, transitions
from ledger.actors import Actor
from ledger.errors import Refusal
from ledger.models import (
    Attempt,
    BatchItem,
    Event,
    Flow,
    History,
    Intent,
    SearchText,
    Service,
    Suppression,
)
from ledger.models.fields import Encrypted
from reconciliation.files import tables
from reconciliation.models import (
    Alert,
    Attachment,
    Case,
    Decision,
    Discrepancy,
    Evidence,
    Import,
    InboxEntry,
    Incident,
    KeptTally,
    PendingErasure,
    Plan,
    PlanItem,
    ReceivedEvent,
    Withdrawal,
)

AT_ONCE = 500
FILES = "uploaded files"


class Place(NamedTuple):
    words: str
    model: Any
    columns: str
    # Paths from the model, where it has them.
    intent: str = "intent"
    service: str = "intent__service"
    only: Q = Q()


_ERASED = Q(erased_at__isnull=False)
_NOTES, _LABELS, _OTHER = "notes and reasons", "references, purposes and run ids", "other records"
PLACES = (
    Place("comments", History, "reason", service="service", only=Q(event=Event.COMMENTED)),
    Place("history", History, "reason detail", service="service", only=~Q(event=Event.COMMENTED)),
    Place("inbox entries", InboxEntry, "text list_path", service="service"),
    Place(_NOTES, Evidence, "source note"),
    Place(_NOTES, Withdrawal, "reason", "evidence__intent", "evidence__intent__service"),
    Place(_NOTES, Decision, "reason review_reason"),
    Place(_NOTES, Case, "dismissal_reason", service="service"),
    Place(_NOTES, Discrepancy, "explanation words", service="channel__service"),
    Place(_NOTES, Plan, "reason review_reason status_reason", "", "service"),
    Place(_NOTES, Flow, "pause_reason", "", "channel__service"),
    Place(_NOTES, PendingErasure, "reason"),
    Place("errors", Attempt, "error"),
    Place("errors", BatchItem, "detail", service="batch__service"),
    Place(_LABELS, Intent, "reference purpose run_id", "pk", "service", _ERASED),
    Place(_LABELS, Suppression, "run_id", service="service"),
    Place("names of files", Attachment, "name"),
    Place("names of files", Import, "filename withdrawal_reason", "", "channel__service"),
    Place(_OTHER, SearchText, "labels", only=Q(intent__erased_at__isnull=False)),
    Place(_OTHER, ReceivedEvent, "recipient", service="channel__service"),
    Place(_OTHER, PlanItem, "why_skipped"),
    Place(_OTHER, Incident, "summary", service="service"),
    Place(_OTHER, KeptTally, "figures", "", "incident__service"),
    Place(_OTHER, Alert, "summary", "", "service"),
    Place(_OTHER, SavedView, "query", "", ""),
    Place(_OTHER, SpentForm, "went_to", "", ""),
)


class Found(NamedTuple):
    place: Place
    pk: Any
    intent_id: UUID | None
    service_id: int | None


def find(
    names: Names, only_on: Collection[UUID] | None, *, before_rows: bool = False
) -> list[Found]:
    """Everywhere, or only on these rows. It includes what a legal hold keeps.

    A row that may still be sent needs its reference, so that is found only once the row has been
    erased, or in a dry run `before_rows` are.
    """
    found = []
    for place in PLACES:
        if before_rows and place.model is Intent:
            place = place._replace(only=Q())
        columns = place.columns.split()
        rows = _candidates(place, only_on).values_list(
            "pk", *(F(path) if path else _NONE for path in (place.intent, place.service)), *columns
        )
        found += [
            Found(place, pk, intent_id, service_id)
            for pk, intent_id, service_id, *values in rows.iterator()
            if names.removed_from(values) != values
        ]
    return found + list(_files(names, only_on))


def count(found: Collection[Found]) -> dict[str, int]:
    return dict(Counter(each.place.words for each in found))


def held_services() -> set[int]:
    return set(Service.objects.filter(legal_hold=True).values_list("id", flat=True))


def erase(found: list[Found], names: Names, *, actor: Actor, reason: str) -> None:
    for start in range(0, len(found), AT_ONCE):
        _erase(found[start : start + AT_ONCE], names, actor, reason)


_NONE = Value(None, output_field=models.IntegerField())
_ATTACHED = Place(FILES, Attachment, "data")
_UPLOADED = Place(FILES, Import, "content", "", "channel__service")


def _candidates(place: Place, only_on: Collection[UUID] | None) -> QuerySet[Any]:
    rows: QuerySet[Any] = place.model._base_manager.filter(place.only).order_by()
    if only_on is not None:
        return rows.filter(**{f"{place.intent}__in": only_on}) if place.intent else rows.none()
    fields = map(place.model._meta.get_field, place.columns.split())
    if all(isinstance(field, Encrypted) and field.plain_field == "TextField" for field in fields):
        return rows.exclude(**dict.fromkeys(place.columns.split(), ""))
    return rows


def _files(names: Names, only_on: Collection[UUID] | None) -> Iterator[Found]:
    attached = _candidates(_ATTACHED, only_on).values_list(
        "pk", "intent", "intent__service", "data"
    )
    for pk, intent_id, service_id, data in attached.iterator(chunk_size=5):
        if names.are_in(data.decode("latin-1")):
            yield Found(_ATTACHED, pk, intent_id, service_id)
    uploaded = _candidates(_UPLOADED, only_on).exclude(content=None)
    for pk, service_id, raw in uploaded.values_list("pk", _UPLOADED.service, "content").iterator(1):
        lines = [raw.decode("latin-1")]
        with suppress(Refusal):
            lines += ("\t".join(cells) for _, cells in tables.read(raw).lines)
        if any(map(names.are_in, lines)):
            yield Found(_UPLOADED, pk, None, service_id)


@transaction.atomic
def _erase(found: list[Found], names: Names, actor: Actor, reason: str) -> None:
    # Intents first, as everything that writes about them does.
    transitions.lock_all({each.intent_id for each in found if each.intent_id})
    held = held_services()
    found = [each for each in found if each.service_id not in held]
    ids: defaultdict[Place, list[Any]] = defaultdict(list)
    for each in found:
        ids[each.place].append(each.pk)
    Attachment.objects.filter(pk__in=ids.pop(_ATTACHED, [])).delete()
    Import.objects.filter(pk__in=ids.pop(_UPLOADED, [])).update(content=None)
    edits = [edit for place, pks in ids.items() for edit in _edits(place, pks, names)]
    by_table = defaultdict(list)
    for model, pk, _ in edits:
        by_table[model._meta.db_table].append(pk)
    rows = Intent.objects.filter(_ERASED, id__in=[each.intent_id for each in found])
    erased = list(rows.values_list("id", flat=True))
    with erasures.recording(by_table, by=actor.name):
        for model, pk, changes in edits:
            model._base_manager.filter(pk=pk).update(**changes)
        db.run("erase_payloads", ids=db.array(erased))
    history.write(
        {"service_id": service_id, "event": Event.TEXT_ERASED, "actor": actor.name}
        | {"reason": reason, "detail": {"places": places} | actor.credential}
        for service_id, places in Counter(each.service_id for each in found).items()
        if service_id
    )


def _edits(place: Place, pks: list[Any], names: Names) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
    rows = place.model._base_manager.filter(pk__in=pks).select_for_update(no_key=True)
    for row in rows.order_by("pk").values("pk", *place.columns.split()):
        pk = row.pop("pk")
        if changes := {n: new for n, was in row.items() if (new := names.removed_from(was)) != was}:
            yield (
                place.model,
                pk,
                changes | ({"salt": uuid4()} if hasattr(place.model, "salt") else {}),
            )
