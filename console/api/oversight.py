"""Routes for people who watch over a service: lists, the audit trail, pausing a channel."""

from typing import Any, Literal
from uuid import UUID

from console.api import problems, schemas
from console.api.routing import Paging, PersonToken, Request, Routes
from console.audit import trail
from console.queries import paging, visible
from ledger.errors import NotFound, Refusal
from ledger.sending import throttle
from reconciliation.decisions import answering
from reconciliation.models import Status

router = Routes(auth=PersonToken(), tags=["For people only"])


@router.get("/decisions", response=schemas.Listed[schemas.Decision])
def list_decisions(request: Request, position: Paging, status: Status | Literal[""] = "") -> Any:
    """Decisions, newest first."""
    rows = visible.decisions(request.auth)
    rows = rows.filter(status=status) if status else rows
    return paging.page(rows, ["-id"], position.cursor, position.limit)


@router.post("/decisions", response=schemas.BatchAnswers)
def decide_many(request: Request, body: schemas.ManyDecisions) -> Any:
    """Answer many rows that wait for approval. Each gets its decision, or its problem."""
    seen = visible.intents(request.auth).filter(id__in=body.intents).values_list("id", flat=True)
    made = answering.answer_all(
        list(seen), action=body.action, actor=request.auth, reason=body.reason
    )
    items = [
        problems.describe(outcome) | {"intent": intent_id}
        if isinstance(outcome := made.get(intent_id, NotFound.intent()), Refusal)
        else schemas.Decision.model_validate(outcome).model_dump()
        for intent_id in body.intents
    ]
    return {"items": items}


@router.get("/incidents", response=schemas.Listed[schemas.Incident])
def list_incidents(request: Request, position: Paging) -> Any:
    """Incidents, newest first."""
    rows = visible.incidents(request.auth).select_related("channel", "decision")
    return paging.page(rows, ["-id"], position.cursor, position.limit)


@router.get("/audit", response=schemas.Listed[schemas.AuditEntry])
def list_audit(
    request: Request,
    position: Paging,
    kind: str = "",
    service: str = "",
    actor: str = "",
    intent: UUID | None = None,
    since: schemas.Moment | None = None,
    until: schemas.Moment | None = None,
    reference: str = "",
    customer: str = "",
    channel: str = "",
) -> Any:
    """History, newest first. For admins it includes changes to people, channels and tokens."""
    filters = trail.Filters(
        kind, service, actor, intent, since, until, reference, customer, channel
    )
    return trail.read(request.auth, filters, position.cursor, position.limit)


@router.post("/channels/{name}/pause", response=schemas.Flow)
def pause_channel(request: Request, name: str, body: schemas.Reason) -> Any:
    """Stop sending. Intake goes on, and rows wait in `queued`."""
    return throttle.pause(
        visible.channel(request.auth, name), actor=request.auth, reason=body.reason
    )


@router.post("/channels/{name}/resume", response=schemas.Flow)
def resume_channel(request: Request, name: str, body: schemas.Reason) -> Any:
    """Start sending again. The backlog drains gradually."""
    return throttle.resume(
        visible.channel(request.auth, name), actor=request.auth, reason=body.reason
    )
