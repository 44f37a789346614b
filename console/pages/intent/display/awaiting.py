"""What the page of a row that waits for approval shows."""

from typing import Any, NamedTuple

from django.db.models.functions import Now

from console.pages.common import seen
from console.pages.common.frame import Request
from console.pages.intent import message
from console.pages.intent.forms import AnswerForm
from console.pages.intent.wording import guidance
from console.queries import visible
from ledger import limits
from ledger.access import content, payloads
from ledger.formats import documents
from ledger.models import Intent, OwedAnswer
from ledger.states import Awaits, State
from reconciliation.standing.steps import Role, may_see_amounts

LATEST_ROWS = 5


class Side(NamedTuple):
    heading: str
    row: guidance.Row
    preview: dict[str, Any]


def shown(request: Request, row: guidance.Row, role: Role) -> dict[str, Any]:
    intent = row.intent
    sides = [Side("This request", row, message.preview(request, intent))]
    if intent.awaits == Awaits.LOOK_ALIKE:
        earlier = visible.intent(request.actor, str(intent.resembles))
        content.blank_unreadable(request.actor, [earlier])
        sides.insert(0, Side("The earlier one", guidance.Row(earlier), _preview(request, earlier)))
    latest = intent.suppressions.order_by("id").last()
    return {
        "sides": sides,
        **({} if intent.awaits == Awaits.LOOK_ALIKE else _limit(intent, role)),
        "differs": len({s.row.intent.content_hash or s.row.intent.fingerprint for s in sides}) > 1,
        "asked_at": latest.at if latest else intent.created_at,
        # Such a caller was told of the wait by an error.
        "was_an_error": intent.channel.is_callers or OwedAnswer.objects.filter(pk=intent).exists(),
        "may_set_look_alikes": role.is_owner or role.is_admin,
        "answer_form": AnswerForm(initial={"version": intent.version}, auto_id="answer_%s"),
        "answer_seen": seen.Seen.now(row, seen.of_a_row),
    }


def _limit(intent: Intent, role: Role) -> dict[str, Any]:
    channel = intent.channel
    theirs = Intent.objects.filter(channel=channel, caller=intent.caller).exclude(id=intent.id)
    lately = theirs.filter(counted_at__gt=Now() - limits.A_DAY).order_by("-counted_at")
    payload = documents.load(payloads.body(intent))
    return {
        "shows_amounts": channel.amount_pointer and may_see_amounts(channel, role),
        "other_currency": limits.other_currency(channel, payload),
        "last_day": limits.use(channel, intent.caller, limits.A_DAY),
        "budget_used": channel.budget_per
        and limits.use(channel, intent.caller, channel.budget_per),
        "also_waiting": theirs.filter(state=State.QUEUED).exclude(awaits="").count(),
        "latest_rows": lately[:LATEST_ROWS],
    }


def _preview(request: Request, intent: Intent) -> dict[str, Any]:
    if not intent.has_payload:
        return {"withheld": "Its content is no longer kept."}
    return message.preview(request, intent)
