"""The audit trail's page."""

import json
from functools import partial
from operator import attrgetter

from django import forms
from django.http import HttpResponseBase
from django.shortcuts import render

from console.audit import trail as audit
from console.audit.entries import CHANGES, Entry
from console.pages.common import exports
from console.pages.common.forms import DayField, Form, choices
from console.pages.common.frame import Request, page
from console.queries import paging
from ledger.access import roles
from ledger.models import Service

COLUMNS: exports.Columns[Entry] = {
    **{name: attrgetter(name) for name in ("at", "actor", "event", "service", "subject", "intent")},
    **{name: attrgetter(name) for name in ("from_state", "to_state", "reason")},
    "detail": lambda entry: json.dumps(entry.detail, ensure_ascii=False),
}


class TrailForm(Form):
    kind = forms.ChoiceField(
        required=False,
        choices=[
            (audit.PEOPLE, "What people did"),
            ("", "Everything"),
            ("decisions", "Decisions and approvals"),
            ("evidence", "Evidence"),
            ("refusals", "Refused retries and decisions"),
            ("cases", "Cases"),
            ("channels", "Pauses"),
            ("content", "Content read or erased"),
            (CHANGES, "Changes to settings and cases (admins, auditors)"),
            (audit.SIGN_INS, "Sign-ins and lock-outs (admins, auditors)"),
        ],
    )
    service = forms.ChoiceField(required=False)
    channel = forms.CharField(required=False, max_length=64)
    reference = forms.CharField(required=False, max_length=500)
    customer = forms.CharField(required=False, max_length=320)
    actor = forms.CharField(label="Who", required=False, max_length=200)
    intent = forms.UUIDField(label="Intent id", required=False)
    since = DayField("From")
    until = DayField("To", ends=True)

    def __init__(self, request: Request) -> None:
        asked = request.GET.copy()
        if not any(name in asked for name in (*self.base_fields, "format")):
            asked["kind"] = audit.PEOPLE
        super().__init__(asked)
        services = Service.objects.filter(id__in=roles.visible_services(request.actor))
        self.fields["service"].choices = choices(services, "Any service")  # type: ignore[attr-defined]

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and since >= until:
            self.add_error("since", "Must not be after the last day.")


@page
def trail(request: Request) -> HttpResponseBase:
    form = TrailForm(request)
    entries: paging.Page[Entry] = paging.Page([], None)
    if form.is_valid():
        filters = audit.Filters(**form.cleaned_data)
        if exports.is_wanted(request):
            return exports.respond("audit", COLUMNS, partial(audit.read, request.actor, filters))
        entries = audit.read(request.actor, filters, request.GET.get("cursor"), 50)
    return render(request, "audit/trail.html", {"form": form, "entries": entries})
