"""Routes for callers that perform an action themselves."""

from typing import Any, TypeVar

import orjson
from django.http import HttpResponse
from pydantic import BaseModel, ValidationError

from console.api import bodies, intents, schemas
from console.api.routing import AnyToken, Request, Routes, SubmitterToken
from console.queries import visible
from ledger.errors import Invalid
from ledger.formats import documents
from ledger.intake import receipts, submissions
from ledger.providers.kit.verdict import Outcome
from ledger.sending import callers
from reconciliation.evidence import caller_records

router = Routes(auth=SubmitterToken(), tags=["For callers that perform the action"])

Body = TypeVar("Body", bound=BaseModel)


def _takes(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


_CLAIM = submissions.SubmissionBody.model_json_schema()
_CLAIM["properties"] |= schemas.Claim.model_json_schema()["properties"]
_CLAIM["required"].append("claim")


@router.post(
    "/claims",
    response={200: schemas.Receipt, 201: schemas.Won, 202: schemas.Receipt},
    openapi_extra=intents.SUBMISSION | _takes(_CLAIM),
)
def claim_intent(request: Request) -> HttpResponse:
    """Record an action and claim it. Perform it only on 201, with `next_action: "perform"`."""
    document = documents.parse(bodies.read(request))
    named = {"claim": document.pop("claim", None)} if isinstance(document, dict) else {}
    sent, claim = submissions.read(document), _read(schemas.Claim, named).claim
    channel = visible.channel_to_submit_to(request.auth, sent.channel)
    submission = submissions.prepare(sent, channel=channel, key=intents.key_of(request))
    turn = callers.claim(
        submission, claim=claim, actor=request.auth, wait=intents.will_wait(request)
    )
    if turn.lease is None:
        return intents.respond(turn.receipt, turn.is_repeat)
    won = {"next_action": "perform", "provider_key": turn.receipt["id"], **_lease(turn.lease)}
    body = orjson.dumps({**turn.receipt, **won}, option=orjson.OPT_UTC_Z)
    return HttpResponse(body, status=201, content_type="application/json")


@router.post("/intents/{intent_id}/heartbeat", auth=AnyToken(), response=schemas.Lease)
def extend_lease(request: Request, intent_id: str, body: schemas.Claim) -> Any:
    """Extend a lease that has not expired, up to 24 hours from the claim."""
    intent = visible.intent(request.auth, intent_id)
    return _lease(callers.heartbeat(intent, claim=body.claim, actor=request.auth))


@router.post(
    "/intents/{intent_id}/outcome",
    response=schemas.Receipt,
    openapi_extra=_takes(schemas.Report.model_json_schema()),
)
def report_outcome(request: Request, intent_id: str) -> Any:
    """Say what came of your attempt. Say `refused` only if it certainly had no effect."""
    own_id = visible.id_of_intent(intent_id)
    said = _read(schemas.Report, documents.parse(bodies.read(request)))
    verdict = callers.PAUSED
    if said.outcome != "paused":
        details = {"result": said.result, "temporary": said.temporary, "answered": said.answered}
        verdict = callers.verdict_of(Outcome(said.outcome), error=said.error or "", **details)
    how = {"is_handed": said.handed, "is_heard": said.heard}
    return _receipt(callers.report(own_id, verdict, claim=said.claim, actor=request.auth, **how))


@router.post(
    "/intents/{intent_id}/found",
    response=schemas.Receipt,
    openapi_extra=_takes(schemas.Found.model_json_schema()),
)
def report_found(request: Request, intent_id: str) -> Any:
    """Say that your own records show a row in doubt to have happened."""
    intent = visible.intent(request.auth, intent_id)
    said = _read(schemas.Found, documents.parse(bodies.read(request)))
    verdict = callers.verdict_of(Outcome.ACCEPTED, result=said.result)
    caller_records.found(intent, verdict, actor=request.auth)
    return _receipt(receipts.readable(request.auth, receipts.fetch(intent.id).receipt))


def _read(shape: type[Body], document: Any) -> Body:
    try:
        return shape.model_validate(document)
    except ValidationError as error:
        raise Invalid.from_pydantic(error) from None


def _lease(lease: callers.Lease) -> dict[str, Any]:
    return {"lease_until": lease.until, "lease_seconds": lease.seconds}


def _receipt(receipt: receipts.Receipt) -> HttpResponse:
    return HttpResponse(orjson.dumps(receipt), content_type="application/json")
