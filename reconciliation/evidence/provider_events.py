"""Taking in a provider's events: checked, stored once, and applied in the same transaction."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, Subquery, UUIDField
from django.db.models.functions import Coalesce, Now

from ledger import db, transitions
from ledger.access import payloads
from ledger.actors import Actor
from ledger.db.compiled import Compiled, param
from ledger.models import Attempt, Channel, History, Intent
from ledger.providers.kit.events import Delivery, Forged, Inbound, ProviderEvent
from ledger.providers.kit.records import Match
from ledger.sending import calls
from ledger.states import State
from reconciliation.evidence import proof, undoing
from reconciliation.models import Nonce, Origin, ReceivedEvent

# As long as any provider replays a stored answer, with a day to spare.
EARLY_BY = timedelta(days=2)

_TAGGED = ReceivedEvent.objects.filter(intent=param("id"))
_EARLY = ReceivedEvent.objects.filter(
    intent=None,
    channel=param("channel"),
    provider_id__in=Attempt.objects.filter(intent=param("id"))
    .exclude(provider_id="")
    .values("provider_id"),
)
_ABOUT = Compiled(_TAGGED.union(_EARLY, all=True).order_by("occurred_at", "id"))


def receive(channel: Channel, request: Inbound) -> int:
    """Returns how many events were new. If it raises part way, the provider sends them again."""
    return sum(take(channel, event) for event in channel.adapter.parse_event(request))


def about(intent: Intent) -> list[ReceivedEvent]:
    """In the order they happened. One with no tag may have come before its id was known."""
    return _ABOUT(id=intent.id, channel=intent.channel_id)


def record_late_failures(intent_ids: Sequence[UUID]) -> None:
    """Apply failure events that arrived before these rows were accepted. Their locks are held."""
    told = ReceivedEvent.objects.filter(intent__in=intent_ids, delivery__in=undoing.EVENTS)
    for intent in Intent.objects.filter(id__in=told.values("intent"), state=State.ACCEPTED):
        undoing.record(intent, about(intent))


def record_early_failure_events() -> None:
    """A plain acceptance is not announced, and may have been written after such an event."""
    recent = ReceivedEvent.objects.filter(
        delivery__in=undoing.EVENTS, received_at__gte=Now() - EARLY_BY
    )
    answered = Attempt.objects.filter(
        channel=OuterRef("channel"), provider_id=OuterRef("provider_id")
    ).exclude(provider_id="")
    by_its_id = Subquery(answered.values("intent")[:1])
    rows = recent.values(row=Coalesce("intent", by_its_id, output_field=UUIDField()))
    told = History.objects.filter(intent=OuterRef("pk"), event__in=undoing.EVENTS.values())
    untold = Intent.objects.filter(~Exists(told), id__in=rows, state=State.ACCEPTED)
    for intent_id in untold.values_list("id", flat=True):
        with transaction.atomic():
            intent = transitions.lock(intent_id)
            undoing.record(intent, about(intent))


@transaction.atomic
def take(channel: Channel, event: ProviderEvent) -> bool:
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
    body = payloads.body(intent) if intent else b""
    delivery = event.delivery or ""
    if delivery == Delivery.FAILED and intent and not channel.adapter.is_undoing(event, body):
        delivery = ""
    _, is_new = ReceivedEvent.objects.get_or_create(
        channel=channel,
        event_id=_short(event.id) or digest,
        defaults={
            "intent": intent,
            "kind": _short(event.kind),
            "delivery": delivery,
            "provider_id": provider_id,
            # The account's other mail is none of the ledger's business.
            "recipient": _short(event.recipient) if intent and not intent.erased_at else "",
            "occurred_at": event.at or db.now(),
        },
    )
    if is_new and intent and channel.adapter.is_proof(event, str(intent.id), body):
        source = f"{channel.adapter.label}'s {_short(event.kind)} event"
        actor = Actor.provider(channel.provider)
        proof.record(
            intent, [Match(provider_id, record)], origin=Origin.EVENT, source=source, actor=actor
        )
    if is_new and intent and delivery in undoing.EVENTS:
        undoing.record(intent, about(intent))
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
