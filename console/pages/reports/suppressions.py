"""The suppression log."""

from operator import attrgetter

from django import forms
from django.http import HttpResponseBase
from django.shortcuts import render

from console import paging, visible
from console.pages.common import exports
from console.pages.common.forms import DayField, Form, choices
from console.pages.common.frame import Request, page
from ledger.models import Suppression

COLUMNS: exports.Columns[Suppression] = {
    "intent": attrgetter("intent_id"),
    "key": attrgetter("intent.key"),
    **{name: attrgetter(name) for name in ("at", "channel", "caller", "run_id", "outcome")},
    **{name: attrgetter(name) for name in ("next_action", "returned_sha256")},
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
