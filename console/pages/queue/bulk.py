"""Acting on many of the queue's rows: handing them over, or planning for them."""

from uuid import UUID

from django import forms
from django.db.models import Count, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from console.pages.common.confirm import Confirmation, ReasonForm, confirm
from console.pages.common.forms import choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Seen
from console.pages.queue import selections
from ledger import transitions
from ledger.access import roles
from ledger.errors import Invalid, NotFound
from ledger.models import Intent
from reconciliation import cases
from reconciliation.models import Case, Step
from reconciliation.plans import drafting

MAX_HANDED_OVER = 10_000


class HandOverForm(ReasonForm):
    owner = forms.ChoiceField(label="New owner")
    listed = forms.CharField(widget=forms.HiddenInput)


def _chosen(request: Request) -> tuple[selections.Selection, QuerySet[Intent]]:
    """The ticked rows or, where the form says so, every row that the address's filters match."""
    selection = selections.Selection.read(request.actor, request.GET)
    if request.POST.get("scope") == "all":
        return selection, selection.rows()
    try:
        texts = request.POST.getlist("row") or request.POST.get("listed", "").split()
        ids = [UUID(text) for text in texts]
    except ValueError:
        ids = []
    if not ids:
        raise Invalid("No row is selected. Go back and tick some, or choose every row in the view.")
    chosen = Intent.objects.filter(id__in=ids, service__in=selection.services)
    if not chosen.exists():
        raise NotFound("None of those rows is there.")
    return selection, chosen


@require_POST
@page
def hand_over(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    with_cases = chosen.filter(case__isnull=False, case__closed_at=None)
    found = dict(with_cases.values_list("id", "service")[: MAX_HANDED_OVER + 1])
    if len(found) > MAX_HANDED_OVER or not (found or "listed" in request.POST):
        raise Invalid(f"Choose from 1 to {MAX_HANDED_OVER:,} rows with open cases.")
    for service_id in set(found.values()):
        roles.require_member(request.actor, service_id, or_admin=True)
    is_confirmed = "listed" in request.POST
    listed = " ".join(intent_id.hex for intent_id in found)
    form = HandOverForm(request.POST.copy() if is_confirmed else None, initial={"listed": listed})
    teams = [roles.people(service_id) for service_id in set(found.values()) or selection.services]
    in_every_team = (
        [person for person in teams[0] if all(person in team for team in teams)] if teams else []
    )
    form.fields["owner"].choices = choices(in_every_team, "Choose")  # type: ignore[attr-defined]

    def act(owner: str, reason: str, listed: str) -> str:
        count = cases.hand_over(list(found), actor=request.actor, owner=owner, reason=reason)
        return f"{count:,} {'case is' if count == 1 else 'cases are'} now with {owner}."

    title = f"Reassign {len(found):,} case{'' if len(found) == 1 else 's'}"
    consequence = "Your reason is added to each row as a handover note. No deadline moves."

    def owners() -> Facts:
        theirs = Case.objects.filter(pk__in=found).values_list("owner__username")
        counts = theirs.annotate(Count("pk")).order_by("owner__username")
        return {"Who has them": ", ".join(f"{owner or 'nobody'} {n}" for owner, n in counts)}

    seen = Seen(request, owners, lambda: transitions.lock_all(found))
    shown = Confirmation(title, consequence, "Reassign", selection.address(), seen=seen)
    return confirm(request, shown, form, act)


@require_POST
@page
def plan(request: Request) -> HttpResponse:
    selection, chosen = _chosen(request)
    step = request.POST.get("step")
    return redirect(
        drafting.draft(
            chosen,
            step=Step(step) if step in Step.values else None,
            actor=request.actor,
            incident=selection.incident,
        )
    )
