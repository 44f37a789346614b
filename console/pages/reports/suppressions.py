"""The suppression log."""

from operator import attrgetter

from django import forms
from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import redirect, render

from console.pages.common import exports
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.forms import DayField, Form, choices
from console.pages.common.frame import Request, page
from console.queries import paging, visible
from console.templatetags.onceward import in_zone
from ledger.models import Suppression
from reconciliation.decisions import answering
from reconciliation.standing.steps import Role

COLUMNS: exports.Columns[Suppression] = {
    "intent": attrgetter("intent_id"),
    "key": attrgetter("intent.key"),
    **{name: attrgetter(name) for name in ("at", "channel", "caller", "run_id", "outcome")},
    **{name: attrgetter(name) for name in ("next_action", "returned_sha256", "count", "last_at")},
}


class FilterForm(Form):
    caller = forms.CharField(required=False, max_length=200)
    channel = forms.ChoiceField(required=False)
    since = DayField("From")
    until = DayField("To", ends=True)


@page
def index(request: Request) -> HttpResponseBase:
    form = FilterForm(request.GET)
    form.fields["channel"].choices = choices(visible.channels(request.actor), "Any channel")  # type: ignore[attr-defined]
    rows = (
        visible.suppressions(request.actor, **form.cleaned_data)
        if form.is_valid()
        else Suppression.objects.none()
    )
    if exports.is_wanted(request):
        return exports.respond("suppressions", COLUMNS, lambda *at: paging.page(rows, ["-id"], *at))
    repeats = paging.page(rows, ["-id"], request.GET.get("cursor"), 50)
    return render(request, "audit/suppressions.html", {"form": form, "repeats": repeats})


@page
def send(request: Request, suppression_id: int) -> HttpResponseBase:
    repeat = visible.suppression(request.actor, suppression_id)
    answering.require_sendable(repeat, Role.of(request.actor, repeat.intent.service))
    if request.method != "POST" and (sent := answering.sent_for(repeat)):
        messages.info(request, "That look-alike has already been sent, as this row.")
        return redirect(sent)

    def act(reason: str) -> str:
        answering.send_look_alike(repeat, actor=request.actor, reason=reason)
        return "It is recorded as a new row."

    consequence = (
        f"At {in_zone(repeat.at)} a request with this row's content was given this row's answer, "
        "and was not sent. This makes a new row. If it was only a retry, that is a duplicate."
    )
    shown = Confirmation.about(
        repeat.intent, "Send a look-alike", consequence, "Send it as well", is_dangerous=True
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)
