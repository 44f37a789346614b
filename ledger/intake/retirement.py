"""A retired channel or service takes no new action."""

from ledger.actors import Actor
from ledger.errors import Retired
from ledger.intake import row_cache

_RETIRED = """
    SELECT c.retired AS channel, s.retired AS service
    FROM ledger_channel c JOIN ledger_service s ON s.id = c.service_id WHERE c.id = %(key)s::bigint
"""


def what_is_retired(channel_id: int, actor: Actor) -> str:
    """Empty if this actor may record a new row."""
    retired = row_cache.row(_RETIRED, str(channel_id))
    if retired is None or retired["channel"]:
        return "channel"
    # A retired service's open rows still need their alerts and callbacks.
    return (
        "channel's service" if retired["service"] and not actor.name.startswith("system:") else ""
    )


def refusal(what: str) -> Retired:
    return Retired(f"This {what} is retired, and takes nothing new. Nothing was recorded.")
