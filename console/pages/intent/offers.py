"""What a row's page offers: only what its reader may do now."""

from typing import Any

from django.utils import timezone

from console.pages.common.frame import Request
from console.pages.common.seen import Seen, of_a_row
from console.pages.intent import guidance, story
from console.pages.intent.forms import CommentForm, EvidenceForm, SettleForm
from ledger import replay_cover, transitions
from ledger.access import content, roles
from ledger.errors import Conflict, TwinStandsIn
from ledger.models import Intent
from ledger.states import State
from reconciliation import attachments, settling
from reconciliation.decisions import approvals, gate
from reconciliation.models import Action, Finding, Status

# The one decision to put first: proof where there is some, and otherwise the safe resend.
_SUGGESTED = (Action.MARK_ACCEPTED, Action.MARK_FAILED, Action.REPLAY)


def to(request: Request, row: guidance.Row) -> dict[str, Any]:
    intent, asked = row.intent, row.awaiting_approval
    is_member = roles.is_member(request.user, intent.service_id)
    options = _options(request, row)
    allowed = [option.action for option in options if not option.obstacle]
    offers: dict[str, Any] = {
        "is_member": is_member,
        "may_manage": is_member or request.user.is_superuser,
        "may_attach": is_member and not attachments.why_not(intent),
        "may_answer": asked
        and not approvals.why_not_reviewer(
            request.actor,
            service_id=intent.service_id,
            requested_by=asked.decided_by,
            credential=asked.credential,
        ),
        "options": options,
        "suggested": next((a for a in _SUGGESTED if a in allowed and not asked), None),
        "takes_evidence": hasattr(intent, "case") and intent.state != State.IN_FLIGHT,
        "can_cancel": intent.has_not_left,
        "settles_at": replay_cover.settles_at(intent) if row.case else None,
        "form": EvidenceForm(),
        "seen": Seen.now(intent, latest_attempt),
        "comment_form": CommentForm(auto_id="comment_%s"),
    }
    if is_member and intent.state == State.UNKNOWN and not asked:
        offers |= {
            "may_settle": True,
            "settle_form": SettleForm(initial={"version": intent.version}, auto_id="settle_%s"),
            "settle_seen": Seen.now(intent, of_a_row),
            "send_again_by": settling.way_to_send_again(intent),
            "why_not_again": _why_not_again(row),
        }
    try:
        transitions.check_retry(intent)
    except TwinStandsIn as refusal:
        offers["stand_in"] = refusal.facts["intent"]
    except Conflict as refusal:
        offers["retry_obstacle"] = refusal.message
    return offers


def _options(request: Request, row: guidance.Row) -> list[guidance.Option]:
    intent, obstacles = row.intent, {}
    by_owner = roles.is_owner(request.user, intent.service_id)
    if not by_owner:
        obstacles[Action.REOPEN] = "Only one of the service's owners can do this."
    if not content.may_read(request.actor, intent.service):
        obstacles[Action.REPLACE] = "It needs permission to read this service's content."
    if asked := row.awaiting_approval:
        action = Action(asked.action)
        if gate.needs_approval(intent, action, row.evidence, by_owner=by_owner):
            obstacles[action] = f"{asked.decided_by} has already asked for this."
    ended = story.ended_request(intent)
    if ended and ended.status == Status.REJECTED and ended.evidence == row.evidence:
        action = Action(ended.action)
        if action != Action.REPLACE and not (by_owner and ended.reviewed_by == request.actor.name):
            obstacles[action] = f"{ended.reviewed_by} rejected this. Record new evidence first."
    return [o._replace(obstacle=o.obstacle or obstacles.get(o.action, "")) for o in row.options()]


def _why_not_again(row: guidance.Row) -> str:
    if row.evidence and row.evidence.finding == Finding.ACCEPTED:
        return "It cannot go again while a finding says that it was accepted."
    if row.intent.has_expired(timezone.now()):
        return "It cannot go again: the caller said that it is no longer worth sending."
    return ""


def latest_attempt(intent: Intent) -> dict[str, str]:
    return {"The latest attempt": f"number {intent.attempt_count}"}
