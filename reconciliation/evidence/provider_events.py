"""Taking in a provider's events: checked, stored once, and applied in the same transaction."""

import hashlib
import json
from contextlib import suppress
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import db, transitions
from ledger.access import payloads
from ledger.actors import Actor
from ledger.models import Attempt, Channel, Intent
from ledger.providers.kit.events import Forged, Inbound, ProviderEvent
from ledger.providers.kit.records import Match
from ledger.sending import calls
from reconciliation.evidence import proof
from reconciliation.models import Nonce, Notice, Origin


def receive(channel: Channel, request: Inbound) -> int:
    """Returns how many events were new. If it raises part way, the provider sends them again."""
    return sum(_take(channel, event) for event in channel.adapter.parse_event(request))


def about(intent: Intent) -> QuerySet[Notice]:
    """In the order they happened. One with no tag may have come before its id was known."""
    ids = [attempt.provider_id for attempt in intent.attempts.all() if attempt.provider_id]
    early = Q(intent=None, channel=intent.channel_id, provider_id__in=ids)
    return Notice.objects.filter(Q(intent=intent) | early).order_by("occurred_at", "id")


@transaction.atomic
def _take(channel: Channel, event: ProviderEvent) -> bool:
    record = json.dumps(event.record, sort_keys=True)
    digest = hashlib.sha256(record.encode()).hexdigest()
    if event.nonce:
        seen, _ = Nonce.objects.get_or_create(
            signature=event.nonce, defaults={"event_sha256": digest}
        )
        if seen.event_sha256 != digest:
            raise Forged("This signature was already used for another event.")
    provider_id = _short(event.provider_id)
    intent_id = _find(channel, event.tag, provider_id)
    intent = transitions.lock(intent_id) if intent_id else None
    _, is_new = Notice.objects.get_or_create(
        channel=channel,
        event_id=_short(event.id) or digest,
        defaults={
            "intent": intent,
            "kind": _short(event.kind),
            "delivery": event.delivery or "",
            "provider_id": provider_id,
            # The account's other mail is none of the ledger's business.
            "recipient": _short(event.recipient) if intent and not intent.erased_at else "",
            "occurred_at": event.at or db.now(),
        },
    )
    if is_new and intent and channel.adapter.is_proof(event, str(intent.id), payloads.body(intent)):
        source = f"{channel.adapter.label}'s {_short(event.kind)} event"
        actor = Actor(f"provider:{channel.provider}")
        proof.record(
            intent, [Match(provider_id, record)], origin=Origin.EVENT, source=source, actor=actor
        )
    return is_new


def _find(channel: Channel, tag: str, provider_id: str) -> UUID | None:
    """Only ever one of this channel's own rows."""
    with suppress(ValueError):
        if Intent.objects.filter(id=UUID(tag), channel=channel).exists():
            return UUID(tag)
    answered = Attempt.objects.filter(channel=channel, provider_id=provider_id)
    return answered.exclude(provider_id="").values_list("intent", flat=True).first()


def _short(text: str) -> str:
    return calls.scrub(text, [], 255)
