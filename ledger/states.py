"""The six states, and what each allows."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.db import models


class State(models.TextChoices):
    QUEUED = "queued", "Queued"
    IN_FLIGHT = "in_flight", "In flight"
    ACCEPTED = "accepted", "Accepted"
    FAILED = "failed", "Failed"
    UNKNOWN = "unknown", "Unknown"
    CLOSED = "closed", "Closed"


class ClosedReason(models.TextChoices):
    CANCELLED = "cancelled", "Cancelled"
    EXPIRED = "expired", "Expired"
    ABANDONED = "abandoned", "Abandoned"
    HANDLED_ANOTHER_WAY = "handled_another_way", "Handled another way"
    DECLINED = "declined", "Declined"
    SAME_ACTION = "same_action", "The same action as an earlier row"


class Awaits(models.TextChoices):
    """Why a queued row waits for a person."""

    LOOK_ALIKE = "look_alike", "It looks like an earlier row"
    AMOUNT = "amount", "Its amount needs approval"
    BUDGET = "budget", "It is past its caller's budget"


# When such a row is due, which keeps it from the head of the queue.
NEVER_DUE = datetime(9999, 1, 1, tzinfo=UTC)

SETTLED = (State.ACCEPTED, State.FAILED, State.CLOSED)


class StateRule(NamedTuple):
    state: State
    meaning: str
    retry: str


STATE_TABLE = (
    StateRule(
        State.QUEUED,
        "Recorded and waiting for a worker, or for approval",
        "Safe: it only goes sooner, and never past an approval",
    ),
    StateRule(State.IN_FLIGHT, "A worker, or the web server, is sending it", "No"),
    StateRule(State.ACCEPTED, "The provider took it. Delivery is a separate fact", "Never"),
    StateRule(State.FAILED, "Every attempt is proven not accepted", "Safe, with the same key"),
    StateRule(
        State.UNKNOWN,
        "A request may have left, and no answer settles it",
        "Reconcile first, then decide",
    ),
    StateRule(State.CLOSED, "It will not be sent", "No"),
)
