"""Importing a provider's export: upload, dry run with corrections, then record."""

import hashlib
from itertools import groupby, islice
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from console.api.problems import status_of
from console.pages.common.forms import Form, choices
from console.pages.common.frame import Request, page
from console.pages.outages import comparisons
from console.queries import visible
from ledger.access import roles
from ledger.errors import Refusal
from reconciliation.files import amounts, columns, dates, readings, tables
from reconciliation.imports import matching, uploads
from reconciliation.models import Finding, Import, Incident

EXAMPLES = 20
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
    decimal_mark = forms.ChoiceField(
        required=False, choices=[("", "As the file shows"), *amounts.MARKS.items()]
    )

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
        zone = ZoneInfo(given["zone"])
        return readings.Reading(chosen, meanings, given["date_order"], zone, given["decimal_mark"])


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
def dry_run(request: Request, import_id: int) -> HttpResponseBase:
    file = visible.imported(request.actor, import_id)
    if file.applied_at:
        return comparisons.result(request, file)
    roles.require_member(request.actor, file.channel.service_id)
    table = uploads.table(file)
    guessed = {
        **readings.chosen_columns(table, readings.Reading()),
        "zone": readings.zone_of(table, readings.Reading()),
    }
    form = ReadingForm(request.POST or {name: str(value) for name, value in guessed.items()}, table)
    context: dict[str, Any] = {"file": file, "form": form, "table": table, "meanings": MEANINGS}
    context["first_lines"] = _first_lines(table)
    context["earlier"], status = uploads.recorded_before(file), 400
    if form.is_valid():
        reading = form.reading()
        try:
            run = _run(file, table, reading)
            shown = _settings(table, reading, context["earlier"])
            # Only what the person was just shown is recorded. A changed setting is shown first.
            if "record" in request.POST and request.POST.get("shown") == shown:
                counts = uploads.record_run(file, run, actor=request.actor)
                if not run.results:
                    return redirect(file)
                recorded = f"Evidence recorded for {sum(counts.values()):,} rows."
                messages.success(request, recorded if run.probable else f"{recorded} Now decide.")
                return redirect(file.get_confirm_url() if run.probable else where_to_decide(file))
            context["statuses"] = readings.statuses(table, reading).items()
            context |= _outcome(file, run)
            context["shows_amounts"] = comparisons.shows_amounts(request, file.channel)
            context["shown"], status = shown, 200
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    return render(request, "imports/dry_run.html", context, status=status if request.POST else 200)


@page
def progress(request: Request, name: str) -> HttpResponse:
    """Asked while another request reads this person's latest file."""
    own = Import.objects.filter(
        channel=visible.channel(request.actor, name),
        uploaded_by=request.actor.name,
        applied_at=None,
    )
    words = own.order_by("id").values_list("progress", flat=True).last()
    return HttpResponse(words or "Reading the file", content_type="text/plain; charset=utf-8")


def _run(file: Import, table: tables.Table, reading: readings.Reading) -> matching.DryRun:
    own = Import.objects.filter(id=file.id)

    def note(stage: str, done: int, total: int) -> None:
        if done:
            own.update(progress=f"{stage}: {done:,} of {total:,}")

    try:
        return matching.dry_run(file.channel, table, reading, as_of=file.uploaded_at, progress=note)
    finally:
        own.exclude(progress="").update(progress="")


def _settings(table: tables.Table, reading: readings.Reading, earlier: Import | None) -> str:
    settings = [
        earlier and earlier.id,
        reading.columns,
        readings.statuses(table, reading),
        reading.date_order,
        str(reading.zone),
        reading.decimal_mark,
    ]
    return hashlib.sha256(repr(settings).encode()).hexdigest()


def _first_lines(table: tables.Table) -> list[list[str]]:
    """A subject is content, which not everyone who can open this page may read."""
    hidden = columns.named(table.header, "subject")
    return [
        ["(hidden)" if at in hidden else cell for at, cell in enumerate(cells)]
        for _, cells in table.lines[:3]
    ]


def _outcome(file: Import, run: matching.DryRun) -> dict[str, Any]:
    groups = [(words, len(found), found[:EXAMPLES]) for words, found in run.groups().items()]
    figures = run.comparison.figures
    by_kind = groupby(run.comparison.differences, attrgetter("kind"))
    first = [each for _, alike in by_kind for each in islice(alike, EXAMPLES)]
    return {
        "run": run,
        "groups": groups,
        "figures": figures,
        "kinds": comparisons.counted(figures),
        "listed": [(each.line, each.unsaved(file.channel)) for each in first],
    }


def where_to_decide(file: Import) -> str:
    outages = Incident.objects.filter(
        channel=file.channel, kind=Incident.Kind.OUTAGE, resolved_at=None
    )
    if outage := outages.last():
        return outage.get_absolute_url()
    return reverse("queue", query={"channel": file.channel.name})
