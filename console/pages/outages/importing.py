"""Importing a provider's export: upload, dry run with corrections, then record."""

import hashlib
from collections import Counter
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from console import visible
from console.api.problems import status_of
from console.pages.common.confirm import Confirmation, ReasonForm, confirm, posted
from console.pages.common.forms import Form, choices
from console.pages.common.frame import Request, page
from ledger.access import roles
from ledger.errors import Refusal
from reconciliation.imports import columns, confirming, dates, matching, readings, tables, uploads
from reconciliation.models import Decision, Finding, Import, Incident, Origin, Status

MEANINGS = [
    (Finding.ACCEPTED, "The provider accepted it"),
    (Finding.NOT_ACCEPTED, "The provider refused it, and did not act"),
    (Finding.INCONCLUSIVE, "It does not say"),
]


class UploadForm(Form):
    file = forms.FileField(
        label="The provider's export",
        help_text=f"CSV, TSV or XLSX, up to {tables.MAX_BYTES >> 20} MiB "
        f"and {tables.MAX_ROWS:,} rows.",
    )


class ReadingForm(Form):
    date_order = forms.ChoiceField(
        label="Order of dates",
        required=False,
        choices=[("", "As the file shows"), *dates.ORDERS.items()],
    )
    zone = forms.ChoiceField(label="Zone of times that state none")

    def __init__(self, data: Any, table: tables.Table) -> None:
        super().__init__(data)
        self.fields["zone"].choices = choices(sorted({"UTC", *available_timezones()}))  # type: ignore[attr-defined]
        named = [("", "None"), *((str(i), name[:60]) for i, name in enumerate(table.header))]
        for role, label in columns.ROLES.items():
            self.fields[role] = forms.TypedChoiceField(
                label=label, choices=named, coerce=int, empty_value=None, required=False
            )
        self.order_fields(list(columns.ROLES))

    def reading(self) -> readings.Reading:
        meanings = {
            name.removeprefix("means:"): Finding(value)
            for name, value in self.data.items()
            if name.startswith("means:") and value in dict(MEANINGS)
        }
        given = self.cleaned_data
        chosen = {role: given[role] for role in columns.ROLES}
        return readings.Reading(chosen, meanings, given["date_order"], ZoneInfo(given["zone"]))


@page
def upload(request: Request, name: str) -> HttpResponse:
    channel = visible.channel(request.actor, name)
    roles.require_member(request.actor, channel.service_id)
    form = UploadForm(*([request.POST, request.FILES] if request.method == "POST" else []))
    if form.is_valid():
        sent = form.cleaned_data["file"]
        try:
            tables.require_size(sent.size)
            file = uploads.receive(channel, sent.name, sent.read(), actor=request.actor)
            uploads.table(file)
            file.save()
            return redirect(file)
        except Refusal as refusal:
            form.refuse(refusal)
    context = {"form": form, "channel": channel}
    return render(request, "imports/upload.html", context, status=400 if form.errors else 200)


@page
def dry_run(request: Request, import_id: int) -> HttpResponse:
    file = visible.imported(request.actor, import_id)
    roles.require_member(request.actor, file.channel.service_id)
    if file.applied_at:
        return _recorded(request, file)
    table = uploads.table(file)
    guessed = {
        **readings.chosen_columns(table, readings.Reading()),
        "zone": timezone.get_current_timezone_name(),
    }
    form = ReadingForm(request.POST or {name: str(value) for name, value in guessed.items()}, table)
    context: dict[str, Any] = {"file": file, "form": form, "table": table, "meanings": MEANINGS}
    context["first_lines"] = _first_lines(table)
    context["earlier"], status = uploads.recorded_before(file), 400
    if form.is_valid():
        reading = form.reading()
        try:
            run = matching.dry_run(file.channel, table, reading, as_of=file.uploaded_at)
            shown = _settings(table, reading, context["earlier"])
            # Only what the person was just shown is recorded. A changed setting is shown first.
            if "record" in request.POST and request.POST.get("shown") == shown:
                counts = uploads.record_run(file, run, actor=request.actor)
                recorded = f"Evidence recorded for {sum(counts.values()):,} rows."
                messages.success(request, recorded if run.probable else f"{recorded} Now decide.")
                return redirect(file.get_confirm_url() if run.probable else where_to_decide(file))
            context["statuses"] = readings.statuses(table, reading).items()
            context |= _outcome(run)
            context["shown"], status = shown, 200
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    return render(request, "imports/dry_run.html", context, status=status if request.POST else 200)


def _recorded(request: Request, file: Import) -> HttpResponse:
    """An import's own page, where it can be withdrawn."""
    if "shown" in request.POST:
        messages.info(request, "That file is already recorded as evidence.")
        return redirect(file)

    def act(reason: str) -> str:
        in_doubt = uploads.withdraw(file, actor=request.actor, reason=reason)
        return f"The import is withdrawn. Settled rows that are unknown again: {in_doubt:,}."

    cited = Decision.objects.filter(evidence__file=file, status=Status.APPLIED)
    consequence = (
        "Its findings, and any confirmations of its probable matches, stay on record and no longer "
        "count. Plans skip its rows, and a row that was marked accepted or failed on this file "
        "alone goes back to unknown. Nothing is unsent."
    )
    steps = file.evidence.filter(origin=Origin.IMPORT).values_list("finding", "resemblance")
    findings = Counter(matching.outcome(*step) for step in steps)
    shown = Confirmation(
        f"Import of {file.filename[:60]}",
        consequence,
        "Withdraw this import",
        file.channel.get_absolute_url(),
        template="imports/recorded.html",
        extra={
            "file": file,
            "findings": findings.most_common(),
            "waiting": confirming.waiting(file).count(),
            "confirmed": file.evidence.filter(origin=Origin.PERSON).count(),
            "decided": cited.count(),
        },
    )
    return confirm(request, shown, ReasonForm(posted(request)), act)


def _settings(table: tables.Table, reading: readings.Reading, earlier: Import | None) -> str:
    settings = [
        earlier and earlier.id,
        reading.columns,
        readings.statuses(table, reading),
        reading.date_order,
        str(reading.zone),
    ]
    return hashlib.sha256(repr(settings).encode()).hexdigest()


def _first_lines(table: tables.Table) -> list[list[str]]:
    """A subject is content, which not everyone who can open this page may read."""
    hidden = columns.named(table.header, "subject")
    return [
        ["(hidden)" if at in hidden else cell for at, cell in enumerate(cells)]
        for _, cells in table.lines[:3]
    ]


def _outcome(run: matching.DryRun) -> dict[str, Any]:
    groups = [(words, len(found), found[:20]) for words, found in run.groups().items()]
    return {"run": run, "groups": groups}


def where_to_decide(file: Import) -> str:
    outages = Incident.objects.filter(
        channel=file.channel, kind=Incident.Kind.OUTAGE, resolved_at=None
    )
    if outage := outages.last():
        return outage.get_absolute_url()
    return reverse("queue", query={"channel": file.channel.name})
