"""The audit trail's page."""

import json
from datetime import datetime, time, timedelta
from functools import partial
from operator import attrgetter
from typing import Any

from django import forms
from django.http import HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from console import audit, paging
from console.pages import exports
from console.pages.forms import Form, choices
from console.pages.frame import Request, page
from ledger import roles
from ledger.models import Service

COLUMNS: exports.Columns[audit.Entry] = {
    **{name: attrgetter(name) for name in ("at", "actor", "event", "service", "subject", "intent")},
    **{name: attrgetter(name) for name in ("from_state", "to_state", "reason")},
    "detail": lambda entry: json.dumps(entry.detail, ensure_ascii=False),
}


class DayField(forms.DateField):
    """A day, as the moment at which it starts or ends in the console's zone."""

    widget = forms.DateInput(attrs={"type": "date"})
    input_formats = ["%Y-%m-%d", "%d/%m/%Y"]

    def __init__(self, label: str, *, ends: bool = False) -> None:
        super().__init__(label=label, required=False)
        self.offset = timedelta(days=ends)

    def clean(self, value: Any) -> datetime | None:
        day = super().clean(value)
        if day and not 1970 <= day.year < 9999:
            raise forms.ValidationError("Enter a year from 1970 to 9998.")
        return timezone.make_aware(datetime.combine(day + self.offset, time())) if day else None


class TrailForm(Form):
    kind = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Everything"),
            ("decisions", "Decisions and approvals"),
            ("evidence", "Evidence"),
            ("refusals", "Refused retries and decisions"),
            ("cases", "Cases"),
            ("channels", "Pauses"),
            (audit.CHANGES, "Changes to settings (admins)"),
        ],
    )
    service = forms.ChoiceField(required=False)
    actor = forms.CharField(label="Who", required=False, max_length=200)
    intent = forms.UUIDField(label="Intent id", required=False)
    since = DayField("From")
    until = DayField("To", ends=True)

    def __init__(self, request: Request) -> None:
        super().__init__(request.GET)
        services = Service.objects.filter(id__in=roles.visible_services(request.actor))
        self.fields["service"].choices = choices(services, "Any service")  # type: ignore[attr-defined]


@page
def trail(request: Request) -> HttpResponseBase:
    form = TrailForm(request)
    entries: paging.Page[audit.Entry] = paging.Page([], None)
    if form.is_valid():
        filters = audit.Filters(**form.cleaned_data)
        if exports.is_wanted(request):
            return exports.respond("audit", COLUMNS, partial(audit.trail, request.actor, filters))
        entries = audit.trail(request.actor, filters, request.GET.get("cursor"), 50)
    return render(request, "audit/trail.html", {"form": form, "entries": entries})
