"""The page on which a person reads a consequence, gives a reason and commits to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.api.problems import status_of
from console.models import SpentForm
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request
from ledger.errors import Refusal, StaleVersion
from ledger.models import Intent
from reconciliation.decisions import gate


class ReasonForm(Form):
    field_order = ["owner", "due_at", "hold_until", "closed_reason", "to"]

    reason = words_field("Reason", "Kept in the audit trail under your name.")
    once = forms.UUIDField(widget=forms.HiddenInput, initial=uuid4, required=False)


class VersionedForm(ReasonForm):
    version = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


@dataclass(frozen=True)
class Confirmation:
    title: str
    consequence: str
    button: str
    back: str
    is_dangerous: bool = False
    intent: Intent | None = None
    template: str = "confirm.html"
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def about(cls, intent: Intent, title: str, consequence: str, button: str, **more: Any) -> Self:
        return cls(title, consequence, button, intent.get_absolute_url(), intent=intent, **more)


def posted(request: Request) -> Any:
    """A form's data: a copy, so that a refusal can bring its hidden fields up to date."""
    return request.POST.copy() if request.method == "POST" else None


def confirm(
    request: Request, page: Confirmation, form: ReasonForm, act: Callable[..., str]
) -> HttpResponse:
    """`act` takes the form's fields, and returns what to tell the person."""
    status, changes = 200, []
    if form.is_bound and not form.is_valid():
        status = 400
    elif form.is_bound:
        fields = dict(form.cleaned_data)
        if not SpentForm.objects.get_or_create(id=fields.pop("once") or uuid4())[1]:
            messages.info(request, "That form was already submitted. This is how things stand.")
            return redirect(page.back)
        try:
            messages.success(request, act(**fields))
            return redirect(page.back)
        except Refusal as refusal:
            status = status_of(refusal)
            form.refuse(refusal)
            form.data["once"] = uuid4()  # type: ignore[index]
            if page.intent and isinstance(refusal, StaleVersion):
                page.intent.refresh_from_db()
                changes = list(page.intent.history.filter(version__gt=fields["version"]))
                form.data["version"] = page.intent.version  # type: ignore[index]
    context = {"page": page, "form": form, "intent": page.intent, "changes": changes, **page.extra}
    if page.intent and page.intent.case_is_open:
        context["evidence"] = gate.standing_evidence(page.intent)
    return render(request, page.template, context, status=status)
