"""Who has a row's case: reassign, take and escalate."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from console import visible
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.forms import MomentField, choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Moved, Seen, of_a_case, of_a_form
from console.pages.intent import guidance
from ledger.access import roles
from ledger.models import Intent
from reconciliation import cases
from reconciliation.errors import NotInDoubt


class CaseForm(ReasonForm):
    owner = forms.ChoiceField(label="Owner")
    due_at = MomentField()


@page
def reassign(request: Request, intent_id: UUID) -> HttpResponse:
    intent = _with_open_case(request, intent_id)
    form = _case_form(intent, posted(request))

    def act(reason: str, owner: str, due_at: datetime) -> str:
        moved = due_at if "due_at" in form.changed_data else None
        cases.change(intent, actor=request.actor, reason=reason, owner=owner, due_at=moved)
        return f"The case is with {owner}."

    consequence = "The new owner answers for this row. The deadline stays unless you move it."
    seen = Seen.on(request, intent, lambda row: of_a_form(_case_form(row, None)))
    shown = Confirmation.about(intent, "Reassign", consequence, "Save the case", seen=seen)
    return confirm(request, shown, form, act)


def _case_form(intent: Intent, data: Any) -> CaseForm:
    due_at = intent.case.due_at.replace(second=0, microsecond=0)
    form = CaseForm(data, initial={"owner": str(intent.case.owner or ""), "due_at": due_at})
    form.fields["owner"].choices = choices(roles.people(intent.service_id))  # type: ignore[attr-defined]
    form.fields["due_at"].label = f"Review due ({timezone.get_current_timezone_name()})"
    return form


@require_POST
@page
def take(request: Request, intent_id: UUID) -> HttpResponse:
    intent = _with_open_case(request, intent_id)
    roles.require_member(request.actor, intent.service_id)
    # The queue's one form carries this for each of its rows.
    seen = Seen.on(request, intent, of_a_case, name=f"seen-{intent.id}")
    reason, refusal = "Took the case.", ""
    try:
        seen.then(
            lambda: cases.change(
                intent, actor=request.actor, owner=request.actor.name, reason=reason
            )
        )
    except Moved as moved:
        refusal = moved.message
    if request.htmx:
        row = guidance.Row(visible.intent(request.actor, intent_id))
        context = {"row": row, "cells": ["owner"], "was_taken_first": bool(refusal)}
        return render(request, "queue/row_update.html", context)
    if refusal:
        messages.warning(request, f"You have not taken it. {refusal}")
    else:
        messages.success(request, "The case is yours.")
    return redirect(intent)


@page
def escalate(request: Request, intent_id: UUID) -> HttpResponse:
    intent = _with_open_case(request, intent_id)

    def act(reason: str) -> str:
        return f"Escalated to {cases.escalate(intent, actor=request.actor, reason=reason).owner}."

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


def _with_open_case(request: Request, intent_id: UUID) -> Intent:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    if not intent.case_is_open:
        raise NotInDoubt(f"This row is {intent.state} and has no open case.")
    return intent
