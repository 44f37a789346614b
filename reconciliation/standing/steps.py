"""The steps open to one person on one row. Whatever takes a step calls `require` first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.db import models

from ledger import transitions, twins
from ledger.access import content, roles
from ledger.actors import Actor
from ledger.errors import Conflict, Forbidden, Refusal, TwinStandsIn
from ledger.limits import is_past_budget
from ledger.models import Channel, Intent, Service
from ledger.states import Awaits, State
from reconciliation.errors import (
    AlreadyRequested,
    NotAwaitingApproval,
    NotWithdrawable,
    OwnerRequired,
    Rejected,
    TooEarly,
)
from reconciliation.models import ANSWERS, SENDS, Action, Decision, Evidence
from reconciliation.standing import preconditions, reviewers
from reconciliation.standing.known import Standing


class Step(models.TextChoices):
    """With each `Action`, all that can be done to a row."""

    RETRY = "retry", "Retry"
    CANCEL = "cancel", "Cancel"
    DISMISS = "dismiss", "Dismiss"
    RECORD_EVIDENCE = "record_evidence", "Record evidence"
    LOOK_UP = "look_up", "Check now"
    REASSIGN = "reassign", "Reassign"
    ESCALATE = "escalate", "Escalate"
    APPROVE = "approve", "Approve"
    REJECT = "reject", "Reject"
    WITHDRAW_REQUEST = "withdraw_request", "Withdraw my request"


@dataclass(frozen=True)
class Role:
    """What one person is in one service, or a plan or a policy that acts there."""

    actor: Actor
    is_member: bool
    is_owner: bool = False
    may_read: bool = False
    # Nobody reads the row itself.
    is_unattended: bool = False

    @classmethod
    def of(cls, actor: Actor, service: Service, *, is_unattended: bool = False) -> "Role":
        person = roles.require_person(actor)
        return cls(
            actor,
            roles.is_member(person, service.id),
            roles.is_owner(person, service.id),
            content.may_read(actor, service),
            is_unattended,
        )

    @property
    def is_admin(self) -> bool:
        return self.actor.person is not None and self.actor.person.is_superuser


@dataclass(frozen=True)
class Offer:
    step: Action | Step
    obstacle: Refusal | None
    # Why a second person must approve it first.
    approval: str = ""

    @property
    def is_open(self) -> bool:
        return self.obstacle is None

    @property
    def reason(self) -> str:
        return self.obstacle.message if self.obstacle else self.approval


def offers(known: Standing, role: Role) -> dict[str, Offer]:
    """Every step, open or not. A retry is open if the person need only name a twin."""
    despite = known.stand_in if known.intent.state == State.FAILED else None
    every: list[Action | Step] = [*Action, *Step]
    found = {}
    for step in every:
        refusal = obstacle(partial(require, known, step, role, despite=despite))
        found[step.value] = Offer(step, refusal, "" if refusal else approval(known, step, role))
    return found


def is_open(known: Standing, step: str, role: Role) -> bool:
    return obstacle(lambda: require(known, step, role)) is None


def obstacle(check: Callable[[], object]) -> Refusal | None:
    try:
        check()
    except (Conflict, Forbidden) as refusal:
        return refusal
    return None


def require(
    known: Standing, step: str, role: Role, *, despite: UUID | None = None, to: str | None = None
) -> None:
    """Raise unless the step is open. `despite` goes with a retry, and `to` with a replacement."""
    if not (role.is_member or (role.is_admin and step in (Step.REASSIGN, Step.ESCALATE))):
        raise Forbidden("Only the service's support staff and owners can do this.")
    if role.is_unattended:
        _unattended(known, step, role)
    match step:
        case Step.RETRY:
            _retry(known, role, despite)
        case Step.CANCEL:
            transitions.check_cancel(known.intent)
        case Step.DISMISS:
            preconditions.dismissal(known)
        case Step.RECORD_EVIDENCE:
            preconditions.evidence(known)
        case Step.LOOK_UP:
            preconditions.look_up(known)
        case Step.REASSIGN | Step.ESCALATE:
            preconditions.open_case(known)
        case Step.APPROVE:
            reviewers.require_reviewer(request := _waiting(known), role.actor)
            preconditions.decision(known, request.action)
        case Step.REJECT:
            reviewers.require_reviewer(_waiting(known), role.actor, to_approve=False)
        case Step.WITHDRAW_REQUEST:
            reviewers.require_author(_waiting(known), role.actor)
        case _:
            _decision(known, step, role, to)


def require_withdrawal(known: Standing, step: Evidence, role: Role) -> None:
    """For taking evidence back."""
    if not role.is_member:
        raise Forbidden("Only the service's support staff and owners can do this.")
    if not step.is_a_persons_word:
        raise NotWithdrawable("This is the provider's own word, so nobody can withdraw it.")
    if known.acceptance_rests_on(step) and not role.is_owner:
        raise Forbidden(
            "An acceptance rests on this, so withdrawing it reopens a row. "
            "Only one of the service's owners can do that."
        )
    if known.failure_rests_on(step) and known.intent.state == State.IN_FLIGHT:
        raise TooEarly("A retry that rests on this is being sent. Withdraw it when that has ended.")


def approval(known: Standing, step: str, role: Role) -> str:
    """Why the step would wait for a second person. Empty if it would not."""
    is_critical = known.intent.channel.is_critical
    is_risk = step in (Action.RESEND_AT_RISK, Action.REPLACE) and known.may_have_arrived
    is_declared = step == Action.MARK_FAILED and known.evidence and known.evidence.is_a_persons_word
    if is_critical and (is_risk or is_declared):
        return "On a critical channel this takes two people, one of them an owner."
    if step in SENDS and (why := why_only_an_owner(known, role)):
        return f"{why}, so an owner must approve."
    return (
        "It risks a duplicate, so an owner must approve." if is_risk and not role.is_owner else ""
    )


def why_only_an_owner(known: Standing, role: Role) -> str:
    """What keeps this person from sending it on their own word."""
    if role.is_owner:
        return ""
    if known.rejected_by:
        return f"{known.rejected_by} rejected a request to send it"
    if known.hold and known.hold.decided_by != role.actor.name:
        return f"{known.hold.decided_by} has put it on hold"
    return ""


def why_an_owner_answers(intent: Intent) -> str:
    """For a row that waits for approval. Empty if any member may."""
    if intent.awaits != Awaits.LOOK_ALIKE:
        return "It is past one of its channel's limits"
    return "Its channel is critical" if intent.channel.is_critical else ""


def may_see_amounts(channel: Channel, role: Role) -> bool:
    """They are content. But an owner who may not read the rest still answers for them."""
    return role.is_owner or (role.may_read and not channel.sensitive)


def _unattended(known: Standing, step: str, role: Role) -> None:
    preconditions.safe_to_automate(known)
    # A rejected plan may be made again, since the next one goes to an owner too.
    is_rejected = known.rejection or (known.rejected_by and role.actor.person is None)
    if is_rejected and step in (*SENDS, Step.RETRY):
        raise Rejected("A request to send it was rejected. Decide it by itself.")
    if step == Step.RETRY and known.later_twin:
        raise TwinStandsIn("The caller has submitted the same action under another key.")


def _decision(known: Standing, action: str, role: Role, to: str | None) -> None:
    if action == Action.REOPEN and not role.is_owner:
        raise Forbidden("Only one of the service's owners can reopen an acceptance.")
    if action == Action.REPLACE and not role.may_read:
        raise Forbidden("Sending it to another address needs permission to read its content.")
    preconditions.decision(known, action)
    if action in ANSWERS and not role.is_owner and (why := why_an_owner_answers(known.intent)):
        raise Forbidden(f"{why}, so only one of the service's owners can answer.")
    if action == Action.RELEASE and known.intent.awaits != Awaits.LOOK_ALIKE:
        _not_their_own(known, role)
    if action == Action.RELEASE and (why := why_only_an_owner(known, role)):
        raise OwnerRequired(f"{why}, so only an owner can release it.")
    # Or anyone could become the holder, and then send it.
    hold = known.hold
    if action == Action.HOLD and hold and not role.is_owner and hold.decided_by != role.actor.name:
        raise OwnerRequired(f"{hold.decided_by} holds it. Only they or an owner can change that.")
    if approval(known, action, role):
        _ask_once(known, action, role, to)


def _ask_once(known: Standing, action: str, role: Role, to: str | None) -> None:
    def is_the_same(earlier: Decision) -> bool:
        return earlier.action == action and (action != Action.REPLACE or earlier.replace_to == to)

    asked = known.request
    # Its author may change which of a mail's addresses were wrong.
    is_revision = asked and action == Action.REPLACE and asked.decided_by == role.actor.name
    if asked and is_the_same(asked) and not is_revision:
        raise AlreadyRequested(
            f"{asked.decided_by} has already asked for this, and that request is waiting for "
            "approval.",
            decision=asked.id,
        )
    rejected = known.rejection
    if rejected and rejected.reviewed_at and is_the_same(rejected):
        since = [step for step in known.findings if step.recorded_at > rejected.reviewed_at]
        has_news = any(step.is_a_persons_word or step.is_conclusive for step in since)
        if not has_news and rejected.reviewed_by != role.actor.name:
            raise Rejected(
                f"{rejected.reviewed_by} rejected this. Record new evidence before you ask again.",
                decision=rejected.id,
            )


def _retry(known: Standing, role: Role, despite: UUID | None) -> None:
    intent = known.intent
    transitions.check_retry(intent, known.now)
    preconditions.not_found_accepted(known)
    # A plan always has an owner's signature.
    if not role.is_unattended and (why := why_only_an_owner(known, role)):
        raise OwnerRequired(f"{why}, so only an owner can retry it.")
    if intent.state == State.FAILED:
        twins.refuse_unresolved(known.unresolved_twins)
        if is_past_budget(intent):
            if not role.is_owner:
                raise OwnerRequired(
                    "It is past its caller's budget, so only an owner can retry it."
                )
            _not_their_own(known, role)
        if not role.is_unattended and known.stand_in not in (None, despite):
            raise TwinStandsIn(
                f"Intent {known.stand_in} may be the same action. If it stands in for this one, "
                "a retry makes the action happen twice.",
                intent=str(known.stand_in),
            )


def _not_their_own(known: Standing, role: Role) -> None:
    if known.submitters & role.actor.possible_people:
        raise Forbidden("It is past a limit, and a token of yours submitted it. Ask another owner.")


def _waiting(known: Standing) -> Decision:
    if known.request is None:
        raise NotAwaitingApproval("No request about this row is waiting.")
    reviewers.require_waiting(known.request, known.now)
    return known.request
