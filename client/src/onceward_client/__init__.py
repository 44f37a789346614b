"""Hand an action to Onceward, and read what became of it."""

from onceward_client.clients import AsyncClient, Client
from onceward_client.errors import (
    Conflict,
    Forbidden,
    InvalidRequest,
    KeyRequired,
    KeyReused,
    NotFound,
    OncewardError,
    Refused,
    TwinRetried,
    TwinUnresolved,
    Unauthenticated,
    Unreachable,
)
from onceward_client.shapes import Attachment, Item, Receipt

__all__ = [
    "AsyncClient",
    "Attachment",
    "Client",
    "Conflict",
    "Forbidden",
    "InvalidRequest",
    "Item",
    "KeyRequired",
    "KeyReused",
    "NotFound",
    "OncewardError",
    "Receipt",
    "Refused",
    "TwinRetried",
    "TwinUnresolved",
    "Unauthenticated",
    "Unreachable",
]
