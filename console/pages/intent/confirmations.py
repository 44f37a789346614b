"""The confirmation pages for one row: decide, retry and cancel."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.utils import timezone

from console.pages.common.confirm import (
    Confirmation,
    ReasonForm,
    VersionedForm,
    confirm,
    opened_for,
    posted,
)
from console.pages.common.forms import MomentField, choices
from console.pages.common.frame import Request, page
from console.pages.intent.forms import AddressesField, result_field
from console.pages.intent.wording import decision_wording
from console.queries import visible
from ledger import transitions, twins
from ledger.access import content, roles
from ledger.errors import NotFound
from ledger.models import Event, Intent
from ledger.states import State
from reconciliation.decisions import deciding, replacements, retrying
from reconciliation.evidence import withdrawing
from reconciliation.models import Action, Status
from reconciliation.standing import steps
from reconciliation.standing.known import Standing
from reconciliation.standing.steps import Role, Step


@page
def decide(request: Request, intent_id: UUID, action: str) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    if action not in Action.values:
        raise NotFound("There is no such decision.")
    chosen = Action(action)
    known, role = opened_for(request, intent, chosen), Role.of(request.actor, intent.service)
    form = _decision_form(request, intent, chosen)
    consequence, button, is_dangerous = decision_wording.WORDING[chosen]
    if approval := steps.approval(known, chosen, role):
        button = f"Ask for approval to {button[0].lower()}{button[1:]}"

    def act(**fields: Any) -> str:
        decision = deciding.decide(intent, actor=request.actor, action=chosen, **fields)
        if decision.status == Status.AWAITING_APPROVAL:
            return "Your request is waiting for approval. Nothing is sent until then."
        return f"Decision recorded: {chosen.label.lower()}."

    waiting = twins.of(intent).filter(state=State.QUEUED).first()
    extra = {"approval": approval, "waiting_twin": waiting}
    shown = Confirmation.about(
        intent,
        chosen.label,
        consequence,
        button,
        is_dangerous=is_dangerous,
        extra=extra,
        refused_as=Event.DECISION_REFUSED,
    )
    return confirm(request, shown, form, act)


def _decision_form(request: Request, intent: Intent, action: Action) -> VersionedForm:
    form = VersionedForm(posted(request), initial={"version": intent.version})
    if action == Action.HOLD:
        form.fields["hold_until"] = MomentField(
            label="Until",
            initial=timezone.now() + deciding.DEFAULT_HOLD,
        )
    if action == Action.CLOSE:
        form.fields["closed_reason"] = forms.ChoiceField(
            label="Why will it not be sent?",
            choices=[(why.value, why.label) for why in deciding.CLOSED_REASONS],
            widget=forms.RadioSelect,
        )
    if action == Action.REPLACE:
        form.fields["to"] = AddressesField(
            label="The right address", help_text="Commas separate several."
        )
        is_readable = intent.has_payload and content.is_shown(request.actor, intent)
        if is_readable and len(candidates := replacements.correctable(intent)) > 1:
            form.fields["instead_of"] = forms.MultipleChoiceField(
                label="Which address was wrong?",
                choices=choices(candidates),
                widget=forms.CheckboxSelectMultiple,
                required=False,
            )
    if action == Action.MARK_ACCEPTED and intent.channel.is_callers:
        form.fields["result"] = result_field()
    form.order_fields(form.field_order)
    return form


class RetryForm(VersionedForm):
    despite = forms.UUIDField(widget=forms.HiddenInput, required=False)


@page
def retry(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    twin = Standing(intent).stand_in if intent.state == State.FAILED else None
    opened_for(request, intent, Step.RETRY, despite=twin)
    form = RetryForm(posted(request), initial={"version": intent.version, "despite": twin})

    def act(**fields: Any) -> str:
        # If this is refused, the page shows the twin as it is now, and the next click names it.
        form.data["despite"] = twin  # type: ignore[index]
        retrying.retry(intent, actor=request.actor, **fields)
        return (
            "It waits for its caller." if intent.channel.is_callers else "It is queued to go now."
        )

    consequence = "No attempt was accepted, so sending now cannot duplicate it."
    shown = Confirmation.about(
        intent, "Retry", consequence, "Send now", refused_as=Event.RETRY_REFUSED
    )
    if twin:
        shown = replace(
            shown,
            consequence="Another row may be the same action. If it stands in for this one, "
            "a retry makes the action happen twice.",
            button="Send this one as well",
            is_dangerous=True,
            extra={"twin": visible.intent(request.actor, twin)},
        )
    return confirm(request, shown, form, act)


@page
def cancel(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    opened_for(request, intent, Step.CANCEL)

    def act(reason: str) -> str:
        transitions.cancel(intent, actor=request.actor, reason=reason)
        return "Cancelled. It will not be sent."

    consequence = "The provider has not taken this. It will be closed and never sent."
    shown = Confirmation.about(
        intent, "Cancel", consequence, "Cancel and never send", is_dangerous=True
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


@page
def withdraw_evidence(request: Request, intent_id: UUID, evidence_id: int) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)
    step = visible.evidence(intent, evidence_id)
    if request.method != "POST":
        steps.require_withdrawal(Standing(intent), step, Role.of(request.actor, intent.service))

    def act(reason: str) -> str:
        withdrawing.withdraw(step, actor=request.actor, reason=reason)
        return "The evidence is withdrawn, and no longer counts."

    consequence = (
        "It stays on record, and no longer counts. Any request or waiting resend is stopped. If "
        "the row was marked accepted or failed on it alone, the row goes back to unknown."
    )
    shown = Confirmation.about(
        intent,
        "Withdraw evidence",
        consequence,
        "Withdraw this evidence",
        extra={"withdrawing": step},
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)
