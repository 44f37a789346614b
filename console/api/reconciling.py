"""Routes for people: retry, evidence, decisions, approvals and cases."""

from typing import Any

from ninja import Status

from console.api import schemas, showing
from console.api.routing import PersonToken, Request, Routes
from console.queries import visible
from reconciliation.cases import comments, opening, owning
from reconciliation.decisions import answering, approvals, deciding, retrying
from reconciliation.evidence import findings, look_ups, withdrawing
from reconciliation.standing import steps
from reconciliation.standing.known import Standing

router = Routes(auth=PersonToken(), tags=["For people only"])


@router.get("/intents/{intent_id}/steps", response=list[schemas.Step])
def list_steps(request: Request, intent_id: str) -> Any:
    """All that can be done to a row: whether it is open to you now, and why not."""
    intent = visible.intent(request.auth, intent_id)
    role = steps.Role.of(request.auth, intent.service)
    return list(steps.offers(Standing(intent), role).values())


@router.post("/intents/{intent_id}/retry", response=schemas.IntentDetail)
def retry_intent(request: Request, intent_id: str, body: schemas.Retry) -> Any:
    """Send a queued row sooner, or a failed row again. Never an unknown one."""
    intent = visible.intent(request.auth, intent_id)
    return showing.detail(retrying.retry(intent, actor=request.auth, **dict(body)), request.auth)


@router.post("/intents/{intent_id}/dismiss", response=schemas.Dismissal)
def dismiss_intent(request: Request, intent_id: str, body: schemas.Versioned) -> Any:
    """End a failed, undone or partly refused row's case. A repeat gets the first answer."""
    intent = visible.intent(request.auth, intent_id)
    return opening.dismiss(intent, actor=request.auth, **dict(body))


@router.post("/cases/{case_id}/explain", response=schemas.Dismissal)
def explain_case(request: Request, case_id: str, body: schemas.Reason) -> Any:
    """End a discrepancy's case, whether or not it has a row. A repeat gets the first answer."""
    return opening.explain_one(
        visible.case(request.auth, case_id), actor=request.auth, reason=body.reason
    )


@router.post("/intents/{intent_id}/evidence", response={201: schemas.Evidence})
def record_evidence(request: Request, intent_id: str, body: schemas.NewEvidence) -> Any:
    """Record what you checked. This changes no state: a decision does."""
    intent = visible.intent(request.auth, intent_id)
    return Status(201, findings.record(intent, actor=request.auth, **dict(body)))


@router.post("/intents/{intent_id}/evidence/{evidence_id}/withdraw", response=schemas.Evidence)
def withdraw_evidence(
    request: Request, intent_id: str, evidence_id: str, body: schemas.Reason
) -> Any:
    """Take back a person's or a file's finding. A row that was settled on it is unknown again."""
    step = visible.evidence(visible.intent(request.auth, intent_id), evidence_id)
    return withdrawing.withdraw(step, actor=request.auth, reason=body.reason)


@router.post(
    "/intents/{intent_id}/look-up", response={200: schemas.IntentDetail, 202: schemas.IntentDetail}
)
def look_up_intent(request: Request, intent_id: str) -> Any:
    """Ask the provider's records now. 202 if its rate limit means that the row must wait."""
    is_done = look_ups.check_now(visible.intent(request.auth, intent_id), actor=request.auth)
    return Status(
        200 if is_done else 202,
        showing.detail(visible.intent(request.auth, intent_id), request.auth),
    )


@router.post("/intents/{intent_id}/decisions", response={201: schemas.Decision})
def decide(request: Request, intent_id: str, body: schemas.NewDecision) -> Any:
    """Decide, citing the latest evidence. Policy may leave it awaiting approval."""
    intent = visible.intent(request.auth, intent_id)
    return Status(201, deciding.decide(intent, actor=request.auth, **dict(body)))


@router.post("/suppressions/{suppression_id}/send", response={201: schemas.IntentDetail})
def send_look_alike(request: Request, suppression_id: str, body: schemas.Reason) -> Any:
    """Send a look-alike that was answered as a repeat, as a new row. Safe to repeat."""
    repeat = visible.suppression(request.auth, suppression_id)
    sent = answering.send_look_alike(repeat, actor=request.auth, reason=body.reason)
    return Status(201, showing.detail(sent, request.auth))


@router.post("/intents/{intent_id}/comments", response={201: schemas.Comment})
def add_comment(request: Request, intent_id: str, body: schemas.NewComment) -> Any:
    """Say something on the row's timeline. It stays on record."""
    intent = visible.intent(request.auth, intent_id)
    return Status(201, comments.add(intent, actor=request.auth, text=body.text))


@router.post("/decisions/{decision_id}/approve", response=schemas.Decision)
def approve_decision(request: Request, decision_id: str, body: schemas.Versioned) -> Any:
    """Be the second person. One of the two is an owner."""
    decision = visible.decision(request.auth, decision_id)
    return deciding.approve(decision, actor=request.auth, **dict(body))


@router.post("/decisions/{decision_id}/reject", response=schemas.Decision)
def reject_decision(request: Request, decision_id: str, body: schemas.Reason) -> Any:
    """Turn down someone else's request."""
    decision = visible.decision(request.auth, decision_id)
    return approvals.reject(decision, actor=request.auth, reason=body.reason)


@router.post("/decisions/{decision_id}/withdraw", response=schemas.Decision)
def withdraw_decision(request: Request, decision_id: str, body: schemas.Reason) -> Any:
    """Take back your own request."""
    decision = visible.decision(request.auth, decision_id)
    return approvals.withdraw(decision, actor=request.auth, reason=body.reason)


@router.patch("/intents/{intent_id}/case", response=schemas.Case)
def change_case(request: Request, intent_id: str, body: schemas.CaseChange) -> Any:
    """Reassign a case, or move its deadline."""
    return owning.change(visible.intent(request.auth, intent_id), actor=request.auth, **dict(body))


@router.post("/intents/{intent_id}/escalate", response=schemas.Case)
def escalate_case(request: Request, intent_id: str, body: schemas.Reason) -> Any:
    """Hand a case to the service's owners."""
    intent = visible.intent(request.auth, intent_id)
    return owning.escalate(intent, actor=request.auth, reason=body.reason)
