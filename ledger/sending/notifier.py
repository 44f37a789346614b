"""Notifying others of an answer, once the caller who waited for it has its reply.

Doing it first would add 6% to that caller's wait.
"""

from uuid import UUID

from ledger.intake import waiting
from ledger.models import Channel
from ledger.workers import wakeups


def after_reply(intent_id: UUID, channel: Channel) -> None:
    """For other callers who wait for the row, and for a queue that waits for the call's slot."""
    _answered.add((intent_id, None if channel.is_callers else channel.id))


def _notify(answered: set[tuple[UUID, int | None]]) -> None:
    waiting.notify([intent_id for intent_id, _ in answered])
    for channel_id in {channel_id for _, channel_id in answered if channel_id}:
        wakeups.notify_if_queued(channel_id)


# Long enough for the reply to leave.
_answered = wakeups.Batcher(_notify, delay=0.005)
