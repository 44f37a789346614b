"""A row's case: reassign, take, escalate and dismiss."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.pages.common.confirm import Confirmation, ReasonForm, confirm, opened_for, posted
from console.pages.common.forms import MomentField, choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Seen, of_a_case, of_a_form, of_a_row
from console.pages.intent.wording import cells, guidance
from console.queries import visible
from ledger.access import roles
from ledger.errors import Conflict
from ledger.models import Intent
from reconciliation.cases import opening, owning
from reconciliation.models import CaseKind
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Step


class CaseForm(ReasonForm):
    owner = forms.ChoiceField(label="Owner")
    due_at = MomentField(label="Review due")


@page
def reassign(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    form = _case_form(opened_for(request, intent, Step.REASSIGN), posted(request))

    def act(reason: str, owner: str, due_at: datetime) -> str:
        moved = due_at if "due_at" in form.changed_data else None
        owning.change(intent, actor=request.actor, reason=reason, owner=owner, due_at=moved)
        return f"The case is with {owner}."

    def as_drawn(known: Standing) -> Facts:
        return of_a_form(_case_form(known, None)) if known.case else {}

    consequence = "The new owner answers for this row. The deadline stays unless you move it."
    seen = Seen.on(request, intent, as_drawn)
    shown = Confirmation.about(intent, "Reassign", consequence, "Save the case", seen=seen)
    return confirm(request, shown, form, act)


def _case_form(known: Standing, data: Any) -> CaseForm:
    form = CaseForm(data)
    if case := known.case:
        due_at = case.due_at.replace(second=0, microsecond=0)
        form.initial = {"owner": str(case.owner or ""), "due_at": due_at}
    form.fields["owner"].choices = choices(roles.people(known.intent.service_id))  # type: ignore[attr-defined]
    return form


@page
def take(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    if request.method != "POST":
        # Signing in comes back here, without the form.
        messages.info(request, "Nothing was changed. Take the row here if you still want it.")
        return redirect(intent)
    refusal = ""
    try:
        # The queue's one form carries this for each of its rows.
        seen = Seen.on(request, intent, of_a_case, name=f"seen-{intent.id}")
        seen.then(lambda: _take(request, intent))
    except Conflict as conflict:
        if not _is_theirs(request, intent):
            refusal = f"You have not taken it. {conflict.message}"
    if request.htmx:
        row = guidance.Row(visible.intent(request.actor, intent_id))
        context = {"listed": cells.of([row], request.user, [intent.service_id]), "refusal": refusal}
        return render(request, "queue/taken.html", context)
    if refusal:
        messages.warning(request, refusal)
    else:
        messages.success(request, "The case is yours.")
    return redirect(intent)


def _take(request: Request, intent: Intent) -> None:
    if not _is_theirs(request, intent):
        owning.change(intent, actor=request.actor, owner=request.actor.name, reason=owning.TAKEN)


def _is_theirs(request: Request, intent: Intent) -> bool:
    return intent.cases.filter(closed_at=None, owner=request.user).exists()


@page
def escalate(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    opened_for(request, intent, Step.ESCALATE)

    def act(reason: str) -> str:
        return f"Escalated to {owning.escalate(intent, actor=request.actor, reason=reason).owner}."

    consequence = (
        "The case goes to one of the service's owners. You can still see it and act on it. "
        "Any hold stays."
    )
    shown = Confirmation.about(
        intent,
        "Escalate",
        consequence,
        "Escalate to an owner",
        seen=Seen.on(request, intent, of_a_case),
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


@page
def dismiss(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    case = opened_for(request, intent, Step.DISMISS).case

    def act(reason: str) -> str:
        ended = opening.dismiss(intent, actor=request.actor, reason=reason)
        return f"Dismissed by {ended.dismissed_by}. The row stays {intent.state}."

    def facts(known: Standing) -> Facts:
        ended = f"by {known.dismissal.dismissed_by}" if known.dismissal else ""
        return {**of_a_row(known), "Its dismissal": ended}

    consequence = "Nothing is sent, and the row leaves everyone's list. " + (
        "It stays failed. If it is retried and fails again, it comes back."
        if case is None or case.kind == CaseKind.FAILED
        else "Say what was done about it."
    )
    seen = Seen.on(request, intent, facts)
    is_explained = case and case.kind == CaseKind.DISCREPANCY
    title, button = ("Explain", "Explain it") if is_explained else ("Dismiss", "Dismiss this row")
    shown = Confirmation.about(intent, title, consequence, button, seen=seen)
    return confirm(request, shown, ReasonForm(posted(request)), act)
