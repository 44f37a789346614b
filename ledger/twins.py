"""Rows under different keys with the same reference, purpose and recipient."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import QuerySet

from ledger.errors import TwinUnresolved
from ledger.models import Intent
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


def resubmitted(intents: Sequence[Intent]) -> dict[UUID, UUID]:
    """For each failed row that has one, a later twin that was or may yet be accepted."""
    failed = [intent for intent in intents if intent.state == State.FAILED and intent.twin_hash]
    if not failed:
        return {}
    later = Intent.objects.filter(
        service__in={intent.service_id for intent in failed},
        id__gt=min(intent.id for intent in failed),
        twin_hash__in={intent.twin_hash for intent in failed},
    ).exclude(state__in=[State.FAILED, State.CLOSED], in_doubt=False)
    newest = {(twin.service_id, twin.twin_hash): twin.id for twin in later.order_by("id")}
    found = {i.id: newest.get((i.service_id, i.twin_hash), i.id) for i in failed}
    return {intent_id: twin_id for intent_id, twin_id in found.items() if twin_id > intent_id}
