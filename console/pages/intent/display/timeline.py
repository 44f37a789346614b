"""A row's one timeline: its history, with the provider's events and people's files among it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ledger import history
from ledger.models import Event
from ledger.models.history import AnyEntry
from reconciliation.models import Attachment, Decision, ReceivedEvent
from reconciliation.standing.known import Standing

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


def of(known: Standing, events: Sequence[ReceivedEvent]) -> list[Item]:
    """Newest first."""
    intent, stored = known.intent, known.entries[-SHOWN:]
    decisions = {decision.id: decision for decision in known.decisions}
    has_files = any("attachment" in entry.detail for entry in stored)
    files = intent.attachments.defer("data").in_bulk() if has_files else {}
    items, said = [], None
    for entry in reversed(history.with_routine(intent, stored)):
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
