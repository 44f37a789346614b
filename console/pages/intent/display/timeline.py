"""A row's one timeline: its history, with the provider's events and people's files among it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ledger import history
from ledger.models import Event, Intent
from ledger.models.history import AnyEntry
from reconciliation.models import Attachment, Decision, ReceivedEvent

SHOWN = 200


@dataclass
class Item:
    at: datetime
    entry: AnyEntry | None = None
    received: ReceivedEvent | None = None
    decision: Decision | None = None
    attachment: Attachment | None = None
    # One act can write several entries with one reason.
    repeats_reason: bool = False


def of(intent: Intent, events: Sequence[ReceivedEvent]) -> list[Item]:
    """Newest first."""
    decisions = {decision.id: decision for decision in intent.decisions.all()}
    files = intent.attachments.defer("data").in_bulk()
    items, said = [], None
    for entry in reversed(history.of(intent, most=SHOWN)):
        words = entry.actor, entry.reason
        items.append(
            Item(
                entry.at,
                entry,
                decision=decisions.get(entry.detail.get("decision")),
                attachment=files.get(entry.detail.get("attachment")),
                repeats_reason=words == said and entry.event != Event.COMMENTED,
            )
        )
        said = words
    for received in events:
        # History keeps its own order, which is surer than its clock.
        place = next((n for n, i in enumerate(items) if i.at <= received.occurred_at), len(items))
        items.insert(place, Item(received.occurred_at, received=received))
    return items
