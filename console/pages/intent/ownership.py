"""Who has a row's case, or a failed row: reassign, take and escalate."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from console import visible
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.forms import MomentField, choices
from console.pages.common.frame import Request, page
from console.pages.common.seen import Facts, Seen, of_a_case, of_a_form
from console.pages.intent import guidance, story
from ledger.access import roles
from ledger.errors import Conflict
from ledger.models import Intent
from ledger.states import State
from reconciliation import cases, failures


class OwnerForm(ReasonForm):
    owner = forms.ChoiceField(label="Owner")


class CaseForm(OwnerForm):
    due_at = MomentField()


@page
def reassign(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    # Only a case's form has a deadline. A failed row's keeps its words if the row has moved on.
    was_failed = "seen" in request.POST and "due_at" not in request.POST
    if intent.state == State.FAILED or (was_failed and not intent.case_is_open):
        return _reassign_failed(request, intent)
    cases.require_open(intent)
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


def _reassign_failed(request: Request, intent: Intent) -> HttpResponse:
    if request.method != "POST":
        failures.require_waiting(intent)
    form = OwnerForm(posted(request), initial={"owner": _owner(intent)})
    form.fields["owner"].choices = choices(roles.people(intent.service_id))  # type: ignore[attr-defined]

    def act(reason: str, owner: str) -> str:
        failures.reassign(intent, actor=request.actor, owner=owner, reason=reason)
        return f"The row is with {owner}."

    consequence = "The new owner answers for this row until it is retried or dismissed."
    seen = Seen.on(request, intent, _ownership)
    shown = Confirmation.about(intent, "Reassign", consequence, "Reassign this row", seen=seen)
    return confirm(request, shown, form, act)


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
        seen = Seen.on(request, intent, _ownership, name=f"seen-{intent.id}")
        seen.then(lambda: _take(request, intent))
    except Conflict as conflict:
        if _owner(intent) != request.actor.name:
            refusal = f"You have not taken it. {conflict.message}"
    if request.htmx:
        context = {
            "row": guidance.Row(visible.intent(request.actor, intent_id)),
            "cells": ["state", "owner", "take", "due", "next"],
            "own_services": [intent.service_id],
            "refusal": refusal,
        }
        return render(request, "queue/taken.html", context)
    if refusal:
        messages.warning(request, refusal)
    else:
        messages.success(request, f"The {'case' if intent.case_is_open else 'row'} is yours.")
    return redirect(intent)


def _take(request: Request, intent: Intent) -> None:
    actor = request.actor
    if _owner(intent) == actor.name:
        return
    if intent.state == State.FAILED:
        failures.reassign(intent, actor=actor, owner=actor.name, reason="Took the row.")
    else:
        cases.change(intent, actor=actor, owner=actor.name, reason=story.TAKEN)


def _owner(intent: Intent) -> str:
    work = intent.case if intent.case_is_open else failures.waiting().filter(pk=intent.id).first()
    return str(work.owner or "") if work else ""


def _ownership(intent: Intent) -> Facts:
    """A row that is no longer work has no facts, so that its refusal gives the real reason."""
    is_work = intent.case_is_open or failures.waiting().filter(pk=intent.id).exists()
    return {"Its owner": _owner(intent)} if is_work else {}


@page
def escalate(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    cases.require_open(intent)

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
