"""The confirmation pages for one row: decide, retry and cancel."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.utils import timezone

from console import visible
from console.pages.common.confirm import Confirmation, ReasonForm, VersionedForm, confirm, posted
from console.pages.common.forms import ListField, MomentField
from console.pages.common.frame import Request, page
from console.pages.intent import decision_wording, guidance
from ledger import transitions, twins
from ledger.access import roles
from ledger.errors import NotFound
from ledger.models import Intent
from ledger.states import State
from reconciliation.decisions import deciding, gate
from reconciliation.models import Action, Status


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
    consequence, button, is_dangerous = decision_wording.WORDING[chosen]
    by_owner = roles.is_owner(request.user, intent.service_id)
    approver = ""
    if gate.needs_approval(intent, chosen, guidance.Row(intent).evidence, by_owner=by_owner):
        approver = "a second member of the service" if by_owner else "one of the service's owners"
        button = f"Ask for approval to {button[0].lower()}{button[1:]}"

    def act(**fields: Any) -> str:
        decision = deciding.decide(intent, actor=request.actor, action=chosen, **fields)
        if decision.status == Status.AWAITING_APPROVAL:
            return "Your request is waiting for approval. Nothing is sent until then."
        return f"Decision recorded: {chosen.label.lower()}."

    extra = {"approver": approver}
    shown = Confirmation.about(
        intent, chosen.label, consequence, button, is_dangerous=is_dangerous, extra=extra
    )
    return confirm(request, shown, form, act)


def _decision_form(request: Request, intent: Intent, action: Action) -> VersionedForm:
    form = VersionedForm(posted(request), initial={"version": intent.version})
    if action == Action.HOLD:
        form.fields["hold_until"] = MomentField(
            label=f"Until ({timezone.get_current_timezone_name()})",
            initial=timezone.now() + deciding.DEFAULT_HOLD,
        )
    if action == Action.CLOSE:
        form.fields["closed_reason"] = forms.ChoiceField(
            label="Why will it not be sent?",
            choices=[(why.value, why.label) for why in deciding.CLOSED_REASONS],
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
    shown = Confirmation.about(intent, "Retry", consequence, "Send now")
    if intent.state == State.FAILED and (twin := twins.stand_ins([intent]).get(intent.id)):
        consequence = (
            "Another row has the same reference, purpose and recipient. If it stands in for this "
            "one, a retry makes the action happen twice."
        )
        button, extra = "Send this one as well", {"twin": visible.intent(request.actor, twin)}
        shown = Confirmation.about(
            intent, "Retry", consequence, button, is_dangerous=True, extra=extra
        )
    return confirm(request, shown, form, act)


@page
def cancel(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    roles.require_member(request.actor, intent.service_id)

    def act(reason: str) -> str:
        transitions.cancel(intent, actor=request.actor, reason=reason)
        return "Cancelled. It will not be sent."

    consequence = "The provider has not taken this. It will be closed and never sent."
    shown = Confirmation.about(
        intent, "Cancel", consequence, "Cancel and never send", is_dangerous=True
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)
