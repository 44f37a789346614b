"""Hand an action to Onceward, and read what became of it."""

from onceward_client.clients import AsyncClient, Client
from onceward_client.errors import (
    AwaitingApproval,
    Conflict,
    Forbidden,
    InDoubt,
    InvalidRequest,
    KeyRequired,
    KeyReused,
    NoResult,
    NotDone,
    NotFound,
    OncewardError,
    Refused,
    ResultNotKept,
    StillWaiting,
    TwinRetried,
    TwinUnresolved,
    Unauthenticated,
    Unreachable,
)
from onceward_client.once import provider_key
from onceward_client.shapes import Attachment, Channel, Item, Receipt

__all__ = [
    "AsyncClient",
    "Attachment",
    "AwaitingApproval",
    "Channel",
    "Client",
    "Conflict",
    "Forbidden",
    "InDoubt",
    "InvalidRequest",
    "Item",
    "KeyRequired",
    "KeyReused",
    "NoResult",
    "NotDone",
    "NotFound",
    "OncewardError",
    "Receipt",
    "Refused",
    "ResultNotKept",
    "StillWaiting",
    "TwinRetried",
    "TwinUnresolved",
    "Unauthenticated",
    "Unreachable",
    "provider_key",
]
