"""A retired channel or service takes no new action."""

from ledger.actors import Actor, Kind
from ledger.errors import Retired
from ledger.intake.caching import channel_cache
from ledger.models import Channel


def what_is_retired(channel: Channel, actor: Actor) -> str:
    """Empty if this actor may record a new row."""
    row = channel_cache.row(channel.name)
    if row is None or row["retired"]:
        return "channel"
    # A retired service's open rows still need their alerts and callbacks.
    is_refused = row["service_retired"] and actor.kind != Kind.SYSTEM
    return "channel's service" if is_refused else ""


def refusal(what: str) -> Retired:
    return Retired(f"This {what} is retired, and takes nothing new. Nothing was recorded.")
