"""Who has a row's case: reassign, take and escalate."""

from datetime import datetime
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
    due_at = intent.case.due_at.replace(second=0, microsecond=0)
    form = CaseForm(posted(request), initial={"owner": str(intent.case.owner), "due_at": due_at})
    form.fields["owner"].choices = choices(roles.people(intent.service_id))  # type: ignore[attr-defined]
    form.fields["due_at"].label = f"Review due ({timezone.get_current_timezone_name()})"

    def act(reason: str, owner: str, due_at: datetime) -> str:
        moved = due_at if "due_at" in form.changed_data else None
        cases.change(intent, actor=request.actor, reason=reason, owner=owner, due_at=moved)
        return f"The case is with {owner}."

    consequence = "The new owner answers for this row. The deadline stays unless you move it."
    return confirm(
        request, Confirmation.about(intent, "Reassign", consequence, "Save the case"), form, act
    )


@require_POST
@page
def take(request: Request, intent_id: UUID) -> HttpResponse:
    intent = _with_open_case(request, intent_id)
    roles.require_member(request.actor, intent.service_id)
    cases.change(intent, actor=request.actor, owner=request.user.username, reason="Took the case.")
    if request.htmx:
        row = guidance.Row(visible.intent(request.actor, intent_id))
        return render(request, "queue/row_update.html", {"row": row, "cells": ["owner"]})
    messages.success(request, "The case is yours.")
    return redirect(intent)


@page
def escalate(request: Request, intent_id: UUID) -> HttpResponse:
    intent = _with_open_case(request, intent_id)

    def act(reason: str) -> str:
        return f"Escalated to {cases.escalate(intent, actor=request.actor, reason=reason).owner}."

    consequence = (
        "The case goes to one of the service's owners. You can still see it and act on it."
    )
    shown = Confirmation.about(intent, "Escalate", consequence, "Escalate to an owner")
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _with_open_case(request: Request, intent_id: UUID) -> Intent:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    if not intent.case_is_open:
        raise NotInDoubt(f"This row is {intent.state} and has no open case.")
    return intent
