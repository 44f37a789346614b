"""Taking one failed row off the list of work."""

from uuid import UUID

from django.http import HttpResponse

from console import visible
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Seen, of_its_version
from ledger.access import roles
from ledger.models import Intent
from reconciliation import failures
from reconciliation.models import Failure


@page
def dismiss(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    # A form that is already filled in comes back with its words, whatever has happened since.
    if request.method != "POST":
        failures.require_waiting(intent)

    def act(reason: str) -> str:
        failure = failures.dismiss(intent, actor=request.actor, reason=reason)
        return f"Dismissed by {failure.dismissed_by}. The row stays failed."

    consequence = (
        "Nothing is sent, and the row leaves everyone's list. It stays failed, so it can still be "
        "retried. If it fails again, it comes back."
    )
    seen = Seen.on(request, intent, _standing)
    shown = Confirmation.about(intent, "Dismiss", consequence, "Dismiss this row", seen=seen)
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _standing(intent: Intent) -> Facts:
    failure = Failure.objects.filter(pk=intent.id).first()
    return {
        "Its state": intent.get_state_display().lower(),
        **of_its_version(intent),
        "Its owner": str(failure.owner or "") if failure else "",
        "Its dismissal": f"by {failure.dismissed_by}" if failure and failure.dismissed_at else "",
    }
