"""The shapes of the API's bodies and answers."""

from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import (
    AfterValidator,
    AliasPath,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

from ledger.formats.money import Amount
from ledger.intake import receipts
from ledger.states import Awaits, State
from reconciliation.models import Action, CaseKind, DiscrepancyKind, Finding, Status

Item = TypeVar("Item")


def _in_range(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must be between the years 1970 and 9998")
    return moment.astimezone(UTC)


Moment = Annotated[AwareDatetime, AfterValidator(_in_range)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Reason(Body):
    reason: str


class NewComment(Body):
    text: str = Field(description="@name tells one of the service's people.")


class Versioned(Reason):
    version: int | None = Field(None, description="The row's version as you read it.")


class Retry(Versioned):
    despite: UUID | None = Field(None, description="The twin that may stand in for this row.")


class NewEvidence(Body):
    finding: Finding
    source: str = Field(description="What was checked.")
    note: str = ""
    provider_id: str = Field("", max_length=255, description="A look-up tries it first.")
    after_attempt: int | None = Field(None, description="The latest attempt when you checked.")


class NewDecision(Reason):
    action: Action
    version: int = Field(description="The row's version as you read it.")
    hold_until: Moment | None = Field(None, description="For `hold`. An hour from now if absent.")
    closed_reason: Literal["abandoned", "handled_another_way"] | None = None
    to: list[str] | None = Field(None, description="For `replace`: the right addresses.")
    instead_of: list[str] | None = Field(None, description="For `replace`: the wrong ones.")
    result: Any = Field(None, description="For `mark_accepted`: what the action returned.")


class ManyDecisions(Reason):
    action: Action = Field(description="`release`, `decline` or `same_action`.")
    intents: list[UUID] = Field(min_length=1, max_length=1000)


class Claim(Body):
    claim: str = Field(min_length=1, max_length=255, description="A random string of your own.")


class Found(Body):
    result: Any = Field(None, description="Any JSON. It comes back as `result.json`.")


class Report(Claim, Found):
    outcome: Literal["accepted", "refused", "unknown", "paused"]
    error: str | None = Field(None, description="The first 500 characters are kept.")
    temporary: bool = Field(False, description="For a refusal that may be tried again.")
    handed: bool = Field(False, description="You pass the refusal on, so nobody else retries it.")
    answered: bool = Field(False, description="For `unknown`: an error came, so nothing is down.")
    heard: bool = Field(True, description="False if your own caller has stopped waiting.")


class CaseChange(Reason):
    owner: str | None = None
    due_at: Moment | None = None


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Comment(Answer):
    id: int
    intent: UUID = Field(validation_alias="intent_id")
    by: str = Field(validation_alias="actor")
    text: str = Field(validation_alias="reason")
    at: datetime


class Listed(Answer, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


class AwaitsApproval(Answer):
    why: Awaits
    intent: UUID | None = Field(description="The earlier row that it looks like.")


class Receipt(Answer):
    id: UUID
    key: str
    channel: str
    state: State
    next_action: receipts.NextAction
    result: dict[str, Any] | None = Field(description="The provider's `status`, `id` and `reply`.")
    awaits_approval: AwaitsApproval | None = Field(
        None, exclude_if=lambda wait: wait is None, description="Only while it waits for a person."
    )


class Lease(Answer):
    lease_until: datetime
    lease_seconds: float = Field(description="How long that is from now.")


class Won(Receipt, Lease):
    next_action: Literal["perform"]  # type: ignore[assignment]
    provider_key: UUID


class Channel(Answer):
    name: str
    provider: str
    description: str
    key_from: list[str]
    payload: Annotated[
        dict[str, Any], BeforeValidator(lambda adapter: adapter.payload_schema())
    ] = Field(validation_alias="adapter")


class Attempt(Answer):
    number: int
    worker: str
    claimed_at: datetime
    lease_until: datetime
    ended_at: datetime | None
    answered_late: bool
    outcome: Annotated[str | None, AfterValidator(lambda outcome: outcome or None)]
    stage: str
    status: int | None
    provider_id: str
    provider_key: str
    message_id: str
    reply: str
    error: str
    refused_recipients: dict[str, str] | None
    account: str
    address: str
    guarantee: dict[str, Any]


class Withdrawal(Answer):
    reason: str
    withdrawn_by: str
    withdrawn_at: datetime


class Evidence(Answer):
    id: int
    finding: Finding
    origin: str
    source: str
    note: str
    provider_id: str
    after_attempt: int
    recorded_by: str
    recorded_at: datetime
    withdrawn: bool = Field(False, validation_alias="is_withdrawn")
    withdrawal: Withdrawal | None = None


class Decision(Answer):
    id: int
    intent: UUID = Field(validation_alias="intent_id")
    action: Action
    status: Status
    version: int
    reason: str
    evidence: int | None = Field(validation_alias="evidence_id")
    decided_by: str
    decided_at: datetime
    approved_by: str | None
    reviewed_by: str
    reviewed_at: datetime | None
    review_reason: str
    plan: int | None = Field(validation_alias="plan_id")


class Discrepancy(Answer):
    kind: DiscrepancyKind
    words: str
    provider_id: str
    at: datetime | None


class Case(Answer):
    id: int
    kind: CaseKind
    intent: UUID | None = Field(validation_alias="intent_id")
    discrepancy: Discrepancy | None = Field(description="What it is about, if it has no row.")
    opened_at: datetime
    owner: str | None = Field(None, validation_alias=AliasPath("owner", "username"))
    due_at: datetime
    escalated: Annotated[bool, BeforeValidator(bool)] = Field(validation_alias="escalated_at")
    held_until: datetime | None


class Dismissal(Answer):
    dismissed_at: datetime
    dismissed_by: str
    reason: str = Field(validation_alias="dismissal_reason")


class Step(Answer):
    step: str
    open: bool = Field(validation_alias="is_open")
    needs_approval: Annotated[bool, BeforeValidator(bool)] = Field(validation_alias="approval")
    code: str | None = Field(None, validation_alias=AliasPath("obstacle", "code"))
    reason: str = Field(description="Why it is not open, or why it needs approval.")


class ProviderEvent(Answer):
    id: str = Field(validation_alias="event_id")
    kind: str
    delivery: Annotated[str | None, AfterValidator(lambda delivery: delivery or None)]
    provider_id: str
    recipient: str
    occurred_at: datetime


class IntentDetail(Receipt):
    version: int
    closed_reason: str | None
    in_doubt: bool
    reference: str
    purpose: str
    recipient: str
    summary: str = ""
    amount: Amount | None = None
    run_id: str
    caller: str
    created_at: datetime
    expires_at: datetime | None
    erased_at: datetime | None
    payload_sha256: str
    provider_key: str
    attempts: list[Attempt]
    evidence: list[Evidence]
    decisions: list[Decision]
    events: list[ProviderEvent]
    follows: UUID | None = None
    same_as: UUID | None = Field(None, description="If it was closed as the same action.")
    waits_for_its_caller: bool = False
    replaces: UUID | None
    replaced_by: UUID | None
    case: Case | None = Field(description="Null unless the row has an open case.")


class Suppression(Answer):
    id: int
    look_alike: bool = Field(validation_alias="is_look_alike")
    intent: UUID
    key: str
    channel: str
    at: datetime
    caller: str
    run_id: str
    outcome: str = Field(description="The row's state then, `key_reused` or `rate_limited`.")
    count: int = Field(description="More than 1 only for a run of identical 429s.")
    last_at: datetime | None = Field(description="When such a run ended.")
    returned: dict[str, Any]
    returned_sha256: str


class BatchAnswers(Answer):
    items: list[dict[str, Any]] = Field(description="A receipt with `replayed`, or a problem.")


class BatchProgress(Answer):
    recorded: int
    refused: int
    states: dict[str, int]


class Incident(Answer):
    id: int
    kind: str
    channel: str = Field(validation_alias=AliasPath("channel", "name"))
    intent: UUID | None = Field(validation_alias="intent_id")
    summary: str
    opened_at: datetime
    acknowledged_by: str
    resolved_at: datetime | None
    retracted: bool = Field(False, validation_alias="is_retracted")
    decision: Decision | None


class Flow(Answer):
    channel: str = Field(validation_alias=AliasPath("channel", "name"))
    paused: Annotated[bool, BeforeValidator(bool)] = Field(validation_alias="paused_at")
    paused_by: str
    pause_reason: str


class AuditEntry(Answer):
    source: str
    id: int
    at: datetime
    actor: str
    event: str
    subject: str
    service: str | None
    intent: UUID | None
    reason: str
    from_state: str
    to_state: str
    detail: dict[str, Any]
