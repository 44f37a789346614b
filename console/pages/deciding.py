"""The confirmation pages for one row: decide, retry, cancel, reassign and escalate."""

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
from console.pages import guidance
from console.pages.confirm import Confirmation, ReasonForm, VersionedForm, confirm, posted
from console.pages.forms import ListField, MomentField, choices
from console.pages.frame import Request, page
from ledger import roles, transitions
from ledger.errors import NotFound
from ledger.models import Intent
from reconciliation import cases, decisions, gate
from reconciliation.errors import NotInDoubt
from reconciliation.models import Action, Status


def _about(intent: Intent, title: str, consequence: str, button: str, **more: Any) -> Confirmation:
    back = intent.get_absolute_url()
    return Confirmation(title, consequence, button, back=back, intent=intent, **more)


@page
def decide(request: Request, intent_id: UUID, action: str) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    if action not in Action.values:
        raise NotFound("There is no such decision.")
    chosen = Action(action)
    form = _decision_form(request, intent, chosen)
    # On a POST the decision itself goes through the gate, so that a refusal is recorded.
    if not form.is_bound:
        gate.check(intent, chosen, timezone.now())
    consequence, button, is_dangerous = guidance.WORDING[chosen]
    by_owner = roles.is_owner(request.user, intent.service_id)
    approver = ""
    if gate.needs_approval(intent, chosen, guidance.Row(intent).evidence, by_owner=by_owner):
        approver = "a second member of the service" if by_owner else "one of the service's owners"
        button = f"Ask for approval to {button[0].lower()}{button[1:]}"

    def act(**fields: Any) -> str:
        decision = decisions.decide(intent, actor=request.actor, action=chosen, **fields)
        if decision.status == Status.AWAITING_APPROVAL:
            return "Your request is waiting for approval. Nothing is sent until then."
        return f"Decision recorded: {chosen.label.lower()}."

    extra = {"approver": approver}
    shown = _about(
        intent, chosen.label, consequence, button, is_dangerous=is_dangerous, extra=extra
    )
    return confirm(request, shown, form, act)


def _decision_form(request: Request, intent: Intent, action: Action) -> VersionedForm:
    form = VersionedForm(posted(request), initial={"version": intent.version})
    if action == Action.HOLD:
        form.fields["hold_until"] = MomentField(
            label=f"Until ({timezone.get_current_timezone_name()})",
            initial=timezone.now() + decisions.DEFAULT_HOLD,
        )
    if action == Action.CLOSE:
        form.fields["closed_reason"] = forms.ChoiceField(
            label="Why will it not be sent?",
            choices=[(why.value, why.label) for why in decisions.CLOSED_REASONS],
            widget=forms.RadioSelect,
        )
    if action == Action.REPLACE:
        form.fields["to"] = ListField(
            label="The right address", help_text="Commas separate several."
        )
    form.order_fields(form.field_order)
    return form


@page
def retry(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    form = VersionedForm(posted(request), initial={"version": intent.version})
    if not form.is_bound:
        transitions.check_retry(intent)

    def act(**fields: Any) -> str:
        transitions.retry(intent, actor=request.actor, **fields)
        return "It is queued to go now."

    consequence = "No attempt was accepted, so sending now under the same key cannot duplicate it."
    return confirm(request, _about(intent, "Retry", consequence, "Send now"), form, act)


@page
def cancel(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)

    def act(reason: str) -> str:
        transitions.cancel(intent, actor=request.actor, reason=reason)
        return "Cancelled. It will not be sent."

    consequence = "The provider has not taken this. It will be closed and never sent."
    shown = _about(intent, "Cancel", consequence, "Cancel and never send", is_dangerous=True)
    return confirm(request, shown, ReasonForm(posted(request)), act)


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
    return confirm(request, _about(intent, "Reassign", consequence, "Save the case"), form, act)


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
    shown = _about(intent, "Escalate", consequence, "Escalate to an owner")
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _with_open_case(request: Request, intent_id: UUID) -> Intent:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id, or_admin=True)
    if not intent.case_is_open:
        raise NotInDoubt(f"This row is {intent.state} and has no open case.")
    return intent
