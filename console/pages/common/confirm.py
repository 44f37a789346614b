"""The page on which a person reads a consequence, gives a reason and commits to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.api.problems import status_of
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request
from console.pages.common.seen import Moved, Seen, of_a_row
from ledger import history
from ledger.access import content
from ledger.errors import Forbidden, Refusal, StaleVersion
from ledger.models import Event, Intent
from reconciliation.standing import steps
from reconciliation.standing.known import Standing


class ReasonForm(Form):
    field_order = ["owner", "due_at", "hold_until", "closed_reason", "instead_of", "to"]

    reason = words_field("Reason", "Kept in the audit trail under your name.")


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
    # Without it, a page about a row carries what bears on a decision.
    seen: Seen | None = None
    # What history calls it when the person's page was out of date.
    refused_as: Event | None = None

    @classmethod
    def about(cls, intent: Intent, title: str, consequence: str, button: str, **more: Any) -> Self:
        return cls(title, consequence, button, intent.get_absolute_url(), intent=intent, **more)


def posted(request: Request) -> Any:
    """A form's data: a copy, so that a refusal can bring its hidden fields up to date."""
    return request.POST.copy() if request.method == "POST" else None


def opened_for(request: Request, intent: Intent, step: str, **more: Any) -> Standing:
    """A form opens only for a step that is open. One that is sent keeps its words if it is not."""
    known, role = Standing(intent), steps.Role.of(request.actor, intent.service)
    refusal = steps.obstacle(lambda: steps.require(known, step, role, **more))
    if refusal and (request.method != "POST" or isinstance(refusal, Forbidden)):
        raise refusal
    return known


def confirm(
    request: Request, page: Confirmation, form: ReasonForm, act: Callable[..., str]
) -> HttpResponse:
    """`act` takes the form's fields, and returns what to tell the person."""
    status, intent, changes = 200, page.intent, []
    form.fields["reason"].widget.attrs["data-focus"] = True
    content.blank_unreadable(request.actor, [intent] if intent else [])
    seen = page.seen or (Seen.on(request, intent, of_a_row) if intent else None)
    if form.is_bound and not form.is_valid():
        status = 400
    elif form.is_bound:
        try:
            messages.success(request, _commit(request, page, form, act, seen))
            return redirect(page.back)
        except Refusal as refusal:
            status, version = status_of(refusal), form.cleaned_data.get("version")
            form.refuse(refusal)
            if intent and version is not None and isinstance(refusal, StaleVersion):
                intent.refresh_from_db()
                changes = [each for each in history.of(intent) if (each.version or 0) > version]
                form.data["version"] = intent.version  # type: ignore[index]
    context = {"page": page, "form": form, "intent": intent, "changes": changes, "seen": seen or ""}
    if intent:
        context["row"] = Standing(intent)
        context["comments"] = intent.history.filter(event=Event.COMMENTED).order_by("-id")[:3]
    return render(request, page.template, context | page.extra, status=status)


def _commit(
    request: Request,
    page: Confirmation,
    form: ReasonForm,
    act: Callable[..., str],
    seen: Seen | None,
) -> str:
    fields = dict(form.cleaned_data)
    if seen is None:
        return act(**fields)
    try:
        return seen.then(lambda: act(**fields), form)
    except Moved as refusal:
        if page.intent and page.refused_as:
            keep_stale_words(request, page.intent, page.refused_as, form, refusal)
        raise


def keep_stale_words(
    request: Request, intent: Intent, event: Event, form: Form, moved: Moved
) -> None:
    """In the timeline, and the form says so. The transition never ran to record its refusal."""
    reason = form.cleaned_data["reason"]
    form.heading = "Nothing was done. Your words are kept in the row's timeline."
    history.record(intent, event, request.actor, reason, code=moved.code, refusal=moved.message)
