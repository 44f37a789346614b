"""Rows under different keys with the same reference, purpose and recipient."""

from collections.abc import Sequence
from operator import attrgetter
from uuid import UUID

from django.db.models import QuerySet

from ledger.errors import TwinUnresolved
from ledger.models import Event, History, Intent
from ledger.states import State


def unresolved(service_id: int, twin_hash: str) -> QuerySet[Intent]:
    """Those with an open case."""
    twins = Intent.objects.filter(service_id=service_id, twin_hash=twin_hash, in_doubt=True)
    return twins.exclude(state=State.CLOSED) if twin_hash else twins.none()


def refuse_unresolved(service_id: int, twin_hash: str) -> None:
    if twin := unresolved(service_id, twin_hash).first():
        raise TwinUnresolved(
            f"Intent {twin.id} has the same reference, purpose and recipient, and may already "
            "have been accepted. Its case must be settled first.",
            intent=str(twin.id),
        )


def stand_ins(intents: Sequence[Intent]) -> dict[UUID, UUID]:
    """For each of these rows that has one, a twin that a retry of it might duplicate.

    That is a later twin, which is what a caller makes of a failure, or one that was retried.
    """
    intents = [intent for intent in intents if intent.twin_hash]
    if not intents:
        return {}
    alike = Intent.objects.filter(
        service__in={intent.service_id for intent in intents},
        twin_hash__in={intent.twin_hash for intent in intents},
    ).exclude(state=State.CLOSED, in_doubt=False)
    # Two queries, each from the oldest row on: an index of all twins would slow every submission.
    oldest = min(intents, key=attrgetter("id"))
    retries = History.objects.filter(event=Event.RETRIED, at__gte=oldest.created_at)
    retried = _newest(alike.filter(id__in=retries.values("intent")).exclude(state=State.FAILED))
    later = _newest(alike.filter(id__gt=oldest.id))
    found = {}
    for intent in intents:
        kind = intent.service_id, intent.twin_hash
        if later.get(kind, intent.id) > intent.id:
            found[intent.id] = later[kind]
        elif retried.get(kind, intent.id) != intent.id:
            found[intent.id] = retried[kind]
    return found


def _newest(rows: QuerySet[Intent]) -> dict[tuple[int, str], UUID]:
    listed = rows.order_by("id").values_list("service", "twin_hash", "id")
    return {(service_id, twin_hash): intent_id for service_id, twin_hash, intent_id in listed}
