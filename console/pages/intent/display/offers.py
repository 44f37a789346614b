"""The steps that a row's page shows its reader, and the forms for them."""

from functools import cache, partial
from typing import Any

from console.pages.common import seen
from console.pages.common.frame import Request
from console.pages.intent.display import awaiting
from console.pages.intent.forms import CommentForm, EvidenceForm, SettleForm
from console.pages.intent.wording import decision_wording, guidance
from ledger.states import State
from reconciliation import settling
from reconciliation.errors import NotInDoubt, NotReopenable, NotReplaceable, TooEarly
from reconciliation.evidence import attachments
from reconciliation.models import ANSWERS, Action
from reconciliation.standing import preconditions, steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role

# The one decision to put first: proof where there is some, and otherwise the safe resend.
_SUGGESTED = (Action.MARK_ACCEPTED, Action.MARK_FAILED, Action.REPLAY)
# A decision that is refused for one of these does not belong to the row's state.
_BESIDE_THE_POINT = (NotInDoubt, NotReopenable, NotReplaceable)


def to(request: Request, row: guidance.Row) -> dict[str, Any]:
    intent, role = row.intent, Role.of(request.actor, row.intent.service)
    may = steps.offers(row, role)
    too_early = steps.obstacle(lambda: preconditions.denial(row))
    offers: dict[str, Any] = {
        "may": may,
        "is_member": role.is_member,
        "may_manage": role.is_member or role.is_admin,
        "may_attach": role.is_member and not attachments.why_not(intent),
        "options": [
            may[action]
            for action in Action
            if not (action in ANSWERS or isinstance(may[action].obstacle, _BESIDE_THE_POINT))
        ],
        "suggested": next((a for a in _SUGGESTED if may[a].is_open and not row.request), None),
        "withdrawable": [
            step.id
            for step in row.record
            if (step in row.findings or step == row.acceptance or row.failure_rests_on(step))
            and not step.is_withdrawn
            and not steps.obstacle(partial(steps.require_withdrawal, row, step, role))
        ],
        "settles_at": too_early.facts["not_before"] if isinstance(too_early, TooEarly) else None,
        "form": _blank_evidence_form(),
        "seen": seen.Seen.now(row, latest_attempt),
        "comment_form": CommentForm(auto_id="comment_%s"),
    }
    if intent.awaits_approval:
        offers |= awaiting.shown(request, row, role)
    if role.is_member and intent.state == State.UNKNOWN and not row.request:
        offers |= {
            "answers": answers(row, role),
            "settle_form": SettleForm(initial={"version": intent.version}, auto_id="settle_%s"),
            "settle_seen": seen.Seen.now(row, partial(when_settling, role)),
        }
    return offers


@cache
def _blank_evidence_form() -> str:
    """It is the same on every page, and drawing it is a tenth of one's time."""
    return EvidenceForm().render()


def answers(
    known: Standing, role: Role
) -> list[tuple[settling.Observation, decision_wording.Wording]]:
    return [
        (saw, decision_wording.of_consequence(settling.consequence(known, saw, role), known.intent))
        for saw in settling.Observation
    ]


def when_settling(role: Role, known: Standing) -> seen.Facts:
    """Time alone can change a consequence, as when replay cover ends."""
    follows = " ".join(settling.consequence(known, saw, role).then for saw in settling.Observation)
    return {**seen.of_a_row(known), "What would follow has changed.": seen.Mark(follows)}


def latest_attempt(known: Standing) -> seen.Facts:
    return {"The latest attempt": f"number {known.intent.attempt_count}"}
