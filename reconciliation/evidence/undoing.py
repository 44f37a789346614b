"""An accepted row that the provider later failed, or that bounced. It stays `accepted`."""

from collections.abc import Iterable

from ledger import history, transitions
from ledger.actors import Actor
from ledger.models import Event, Intent
from ledger.providers.kit.events import Delivery
from ledger.providers.kit.verdict import Outcome
from ledger.states import State
from reconciliation.cases import opening
from reconciliation.decisions import approvals
from reconciliation.models import ReceivedEvent

EVENTS: dict[str, Event] = {Delivery.FAILED: Event.UNDONE, Delivery.BOUNCED: Event.BOUNCED}


def record(intent: Intent, events: Iterable[ReceivedEvent]) -> None:
    """Write history, which cases, callbacks and the queue read. The caller holds the row lock."""
    if intent.state != State.ACCEPTED:
        return
    own = [e for e in events if e.delivery in EVENTS and _is_about_what_was_accepted(e, intent)]
    recorded = set(intent.history.filter(event__in=EVENTS.values()).values_list("detail__notice"))
    # A provider may tell of one failure in several events.
    told = {(n.delivery, n.recipient) for n in own if (n.id,) in recorded}
    actor = Actor.provider(intent.channel.provider)
    for received in own:
        if (received.delivery, received.recipient) not in told:
            told.add((received.delivery, received.recipient))
            transitions.raise_version([intent])
            event = EVENTS[received.delivery]
            history.record(intent, event, actor, notice=received.id, source=received.kind)
            approvals.lapse([intent.id], actor=actor, reason=f"{event.label}.")
    opening.sync([intent.id])


def _is_about_what_was_accepted(received: ReceivedEvent, intent: Intent) -> bool:
    """It may be about a request that was declined, or another copy, before this one went."""
    attempts = list(intent.attempts.all())
    if len(attempts) < 2:
        return True
    is_earlier = received.occurred_at < attempts[-1].claimed_at.replace(microsecond=0)
    if is_earlier and any(attempt.outcome == Outcome.REFUSED for attempt in attempts):
        return False
    accepted_as = ((intent.result or {}).get("id") or "").strip("<>")
    return not received.provider_id or received.provider_id.strip("<>").startswith(accepted_as)
