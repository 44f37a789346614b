"""Routes for batches."""

from typing import Any

import orjson
from django.http import HttpResponse

from console.api import bodies, problems, schemas
from console.api.routing import AnyToken, Paging, Request, Routes, SubmitterToken
from console.queries import paging, visible
from ledger.errors import Invalid, NotFound, Refusal
from ledger.formats import documents
from ledger.intake import batches, names, receipts, submissions
from ledger.models import Batch, BatchItem

router = Routes(auth=AnyToken(), tags=["For callers and people"])

_ITEM = submissions.SubmissionBody.model_json_schema()
_ITEM["properties"]["key"] = {"type": "string", "maxLength": names.MAX_KEY}
_ITEMS = {"type": "array", "maxItems": batches.MAX_ITEMS, "items": _ITEM}
_FIELDS = {"items": _ITEMS, "resume": {"type": "boolean"}}
_BODY = {"type": "object", "required": ["items"], "properties": _FIELDS}


@router.post(
    "/batches/{path:key}/items",
    auth=SubmitterToken(),
    response=schemas.BatchAnswers,
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": {"schema": _BODY}}}
    },
)
def add_batch_items(request: Request, key: str) -> HttpResponse:
    """Record up to 1,000 submissions in order, without waiting. Safe to repeat."""
    document = documents.parse(bodies.read(request))
    items = document.get("items") if isinstance(document, dict) else None
    if not isinstance(items, list):
        raise Invalid.about("items", "must be a list of submissions")
    if not isinstance(resume := document.get("resume", False), bool):
        raise Invalid.about("resume", "must be true or false")
    service_id = _service(request, items)
    outcomes = batches.add(key, items, service_id=service_id, actor=request.auth, resume=resume)
    answers = [
        problems.describe(o) if isinstance(o, Refusal) else {**o.receipt, "replayed": o.is_repeat}
        for o in outcomes
    ]
    return HttpResponse(orjson.dumps({"items": answers}), content_type="application/json")


@router.get("/batches/{path:key}/items", response=schemas.Listed[dict[str, Any]])
def list_batch_items(request: Request, key: str, position: Paging, service: str = "") -> Any:
    """Each item's receipt or problem, in the order they were first sent."""
    items = (
        _batch(request, key, service)
        .items.select_related("intent")
        .prefetch_related("intent__channel")
    )
    page = paging.page(items, ["id"], position.cursor, position.limit)
    return paging.Page([_outcome(item, request) for item in page.items], page.next_cursor)


@router.get("/batches/{path:key}", response=schemas.BatchProgress)
def get_batch(request: Request, key: str, service: str = "") -> Any:
    """Where a batch stands. A person in several services may have to name one."""
    batch = _batch(request, key, service)
    states = batches.states(batch)
    refused = batch.items.filter(intent=None).count()
    return {"recorded": sum(states.values()), "refused": refused, "states": states}


def _service(request: Request, items: list[Any]) -> int:
    """A token's own service. For a person, that of the first channel that they can see."""
    if request.auth.service_id:
        return request.auth.service_id
    channels = dict(visible.channels(request.auth).values_list("name", "service"))
    named = (item.get("channel") for item in items if isinstance(item, dict))
    if service_id := next(
        (channels[n] for n in named if isinstance(n, str) and n in channels), None
    ):
        return service_id
    raise NotFound("No item names a channel of yours.")


def _batch(request: Request, key: str, service: str) -> Batch:
    found = visible.batches(request.auth).filter(key=key)
    batches = list((found.filter(service__name=service) if service else found)[:2])
    if not batches:
        raise NotFound("There is no such batch.")
    if len(batches) > 1:
        raise Invalid.about("service", "is needed, since several of yours have a batch of this key")
    return batches[0]


def _outcome(item: BatchItem, request: Request) -> dict[str, Any]:
    if item.intent:
        receipt = receipts.listed(item.intent, request.auth)
        return {**receipt, "payload_sha256": item.intent.payload_sha256}
    return problems.document(
        problems.status_of_code(item.code), item.code, item.detail, key=item.key
    )
