"""The ledger's tables. They hold no transition.

They may import `states`, `actors`, `db` and `providers`.
"""

from ledger.models.attempt import Attempt, Destination, Permit, Route
from ledger.models.batch import Batch, BatchItem
from ledger.models.channel import Channel, ChannelTest, Criticality, Flow, LookAlikes, Stall
from ledger.models.history import Event, Heartbeat, History, Suppression
from ledger.models.intent import Intent, Payload
from ledger.models.repeats import Alias, OwedAnswer
from ledger.models.search import SearchText
from ledger.models.secret import ContentKey, Secret
from ledger.models.service import Service, ServiceRole

__all__ = [
    "Alias",
    "Attempt",
    "Batch",
    "BatchItem",
    "Channel",
    "ChannelTest",
    "ContentKey",
    "Criticality",
    "Destination",
    "Event",
    "Flow",
    "Heartbeat",
    "History",
    "Intent",
    "LookAlikes",
    "OwedAnswer",
    "Payload",
    "Permit",
    "Route",
    "SearchText",
    "Secret",
    "Service",
    "ServiceRole",
    "Stall",
    "Suppression",
]
