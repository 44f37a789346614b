"""Routes for callers: submit, read and cancel."""

import re
from functools import cache
from typing import Annotated, Any, Literal

import orjson
from django.http import HttpResponse
from django.urls import reverse
from ninja import Query

from console.api import bodies, schemas, showing
from console.api.routing import AnyToken, Paging, Request, Routes, SubmitterToken
from console.queries import paging, searching, visible
from ledger import transitions
from ledger.formats import documents
from ledger.intake import names, receipts, recording, submissions
from ledger.models import Intent
from ledger.sending import direct
from ledger.states import SETTLED, State
from reconciliation.models import CaseKind

router = Routes(auth=AnyToken(), tags=["For callers and people"])

Filter = Annotated[str, Query(max_length=320)]

SUBMISSION = {
    "parameters": [
        {
            "in": "header",
            "name": "Idempotency-Key",
            "description": "Without it, the key is made from reference, purpose and recipient.",
            "schema": {"type": "string", "minLength": 1, "maxLength": names.MAX_KEY},
        },
        {
            "in": "header",
            "name": "Prefer",
            "description": "`respond-async` answers as soon as the row is committed.",
            "schema": {"type": "string"},
        },
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": submissions.SubmissionBody.model_json_schema()}},
    },
}


@router.post(
    "/intents",
    auth=SubmitterToken(),
    response={200: schemas.Receipt, 202: schemas.Receipt},
    openapi_extra=SUBMISSION,
)
def submit_intent(request: Request) -> HttpResponse:
    """Record an action and wait for its outcome. A repeat gets the same row's receipt."""
    sent = submissions.read(documents.parse(bodies.read(request)))
    channel = visible.channel_to_submit_to(request.auth, sent.channel)
    submission = submissions.prepare(sent, channel=channel, key=key_of(request))
    wait = will_wait(request)
    commit = direct.commit if wait and direct.may_send(submission) else None
    return respond(*recording.submit(submission, actor=request.auth, wait=wait, commit=commit))


def will_wait(request: Request) -> bool:
    return not re.search(r"\brespond-async\b", request.META.get("HTTP_PREFER", ""), re.IGNORECASE)


def respond(receipt: receipts.Receipt, is_repeat: bool = False) -> HttpResponse:
    response = HttpResponse(orjson.dumps(receipt), content_type="application/json")
    if receipt["state"] not in SETTLED:
        response.status_code = 202
        response["Location"] = f"{_intents_path()}/{receipt['id']}"
    if is_repeat:
        response["Idempotent-Replayed"] = "true"
    return response


@cache
def _intents_path() -> str:
    return reverse("api:submit_intent")


def key_of(request: Request, name: str = "Idempotency-Key") -> str | None:
    header: str | None = request.META.get(f"HTTP_{name.upper().replace('-', '_')}")
    return None if header is None else names.unquote_key(header.strip())


@router.get("/intents", response=schemas.Listed[schemas.Receipt])
def list_intents(
    request: Request,
    position: Paging,
    channel: str = "",
    state: State | Literal[""] = "",
    key: Filter = "",
    reference: Filter = "",
    q: Filter = "",
) -> Any:
    """Receipts, newest first. `q` is the console's search. Nothing is recorded."""
    rows = visible.intents(request.auth).prefetch_related("channel")
    if channel:
        rows = rows.filter(channel=visible.channel(request.auth, channel))
    if state:
        rows = rows.filter(searching.in_state(state))
    for find, text in (
        (searching.key, key),
        (searching.reference, reference),
        (lambda text: searching.anything(text, request.auth), q),
    ):
        rows = rows.filter(find(text)) if text else rows
    page = paging.page(rows, ["-id"], position.cursor, position.limit)
    return paging.Page(
        [receipts.listed(intent, request.auth) for intent in page.items], page.next_cursor
    )


@router.get("/intents/{intent_id}", response=schemas.IntentDetail)
def get_intent(request: Request, intent_id: str) -> Any:
    """One row with its attempts, evidence, decisions and case."""
    # Its parts are read one by one, so a row that moved meanwhile is read again.
    while True:
        intent = visible.intent(request.auth, intent_id)
        shown = showing.detail(intent, request.auth)
        if Intent.objects.filter(id=intent.id, version=intent.version).exists():
            return shown


@router.get("/cases", response=schemas.Listed[schemas.Case])
def list_cases(
    request: Request, position: Paging, kind: CaseKind | Literal[""] = "", owner: Filter = ""
) -> Any:
    """Open cases, the nearest deadline first."""
    asked = {"kind": kind, "owner__username": owner}
    rows = visible.cases(request.auth).open().select_related("owner", "discrepancy")
    rows = rows.filter(**{name: value for name, value in asked.items() if value})
    return paging.page(rows, ["due_at", "id"], position.cursor, position.limit)


@router.get("/intents/{intent_id}/suppressions", response=schemas.Listed[schemas.Suppression])
def list_suppressions(request: Request, intent_id: str, position: Paging) -> Any:
    """The repeats that were answered from this row, oldest first."""
    repeats = visible.suppressions(request.auth).filter(
        intent=visible.intent(request.auth, intent_id)
    )
    page = paging.page(repeats, ["id"], position.cursor, position.limit)
    return showing.suppressions(page, request.auth)


@router.get("/suppressions", response=schemas.Listed[schemas.Suppression])
def list_all_suppressions(
    request: Request,
    position: Paging,
    caller: str = "",
    channel: str = "",
    since: schemas.Moment | None = None,
    until: schemas.Moment | None = None,
) -> Any:
    """The suppression log, newest first."""
    repeats = visible.suppressions(request.auth, caller, channel, since, until)
    page = paging.page(repeats, ["-id"], position.cursor, position.limit)
    return showing.suppressions(page, request.auth)


@router.post("/intents/{intent_id}/cancel", response=schemas.IntentDetail)
def cancel_intent(request: Request, intent_id: str, body: schemas.Reason) -> Any:
    """Close a queued or failed row that has certainly not left."""
    intent = visible.intent(request.auth, intent_id)
    return showing.detail(
        transitions.cancel(intent, actor=request.auth, reason=body.reason), request.auth
    )


@router.get("/channels", response=schemas.Listed[schemas.Channel])
def list_channels(request: Request, position: Paging) -> Any:
    """The channels that this token can use, each with its payload's JSON Schema."""
    channels = visible.channels(request.auth).filter(
        is_reserved=False, retired=False, service__retired=False
    )
    return paging.page(channels, ["id"], position.cursor, position.limit)
