"""A person's inbox."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from pydantic import Field

from console.api import schemas
from console.api.routing import Paging, PersonToken, Request, Routes
from console.queries import paging
from reconciliation.inbox import Kind, reading

router = Routes(auth=PersonToken(), tags=["For people only"])


class InboxEntry(schemas.Answer):
    kind: Kind
    intent: UUID | None = Field(description="Of many rows, the latest. Null for a plan.")
    by: str
    text: str
    at: datetime
    read: bool


@router.get("/inbox", response=list[InboxEntry])
def list_inbox(request: Request, response: HttpResponse, position: Paging) -> Any:
    """What you have been told, newest first. A `Link` header names the next page."""
    rows = reading.entries(request.auth)
    found = paging.page(rows, reading.NEWEST_FIRST, position.cursor, position.limit)
    if found.next_cursor:
        following = f"{request.path}?cursor={found.next_cursor}&limit={position.limit}"
        response["Link"] = f'<{following}>; rel="next"'
    return [
        {
            "kind": entry.kind,
            "intent": entry.intent_id,
            "by": entry.by,
            "text": f"{entry.headline}: {entry.text}" if entry.text else f"{entry.headline}.",
            "at": entry.at,
            "read": entry.read_at is not None,
        }
        for entry in found.items
    ]
