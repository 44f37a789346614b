"""Incidents: the list, one incident, and its printable report."""

import re
from operator import attrgetter
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Q
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.pages.common import exports
from console.pages.common.confirm import posted
from console.pages.common.forms import Form, choices, words_field
from console.pages.common.frame import Request, page
from console.pages.outages import trend
from console.queries import paging, visible
from ledger.access import content, roles
from ledger.models import Attempt
from reconciliation import tallies
from reconciliation.incidents import figures, journal, report
from reconciliation.models import Case, Incident

PAGE = "incidents/page.html"
MOST_ENTRIES = 500
COLUMNS: exports.Columns[Incident] = {
    name: attrgetter(name)
    for name in ("id", "kind", "channel", "summary", "opened_at", "acknowledged_by", "resolved_at")
}


_STATUSES = {
    "unacknowledged": Q(acknowledged_at=None, resolved_at=None),
    "open": Q(resolved_at=None),
    "resolved": Q(resolved_at__isnull=False),
}


class NoteForm(Form):
    note = words_field("Add a note", "Everyone on the service sees it, here and on each row.")


class FilterForm(Form):
    kind = forms.ChoiceField(required=False, choices=[("", "Any kind"), *Incident.Kind.choices])
    status = forms.ChoiceField(
        required=False, choices=[("", "Any status"), *((s, s.capitalize()) for s in _STATUSES)]
    )
    channel = forms.ChoiceField(required=False)


@page
def index(request: Request) -> HttpResponseBase:
    form = FilterForm(request.GET)
    form.fields["channel"].choices = choices(visible.channels(request.actor), "Any channel")  # type: ignore[attr-defined]
    rows = visible.incidents(request.actor).select_related("channel", "intent__channel")
    if form.is_valid():
        asked = form.cleaned_data
        given = {"kind": asked["kind"], "channel__name": asked["channel"]}
        rows = rows.filter(
            _STATUSES.get(asked["status"], Q()), **{n: v for n, v in given.items() if v}
        )
    else:
        rows = rows.none()
    ongoing = Q(kind=Incident.Kind.OUTAGE, resolved_at=None)
    parts = [(rows.filter(ongoing), ["-id"]), (rows.exclude(ongoing), ["-id"])]
    if exports.is_wanted(request):
        return exports.respond("incidents", COLUMNS, lambda *at: paging.in_parts(parts, *at))
    found = paging.in_parts(parts, request.GET.get("cursor"), 50)
    content.blank_unreadable(request.actor, [each.intent for each in found.items if each.intent])
    sizes = figures.tally(Case.objects.filter(incident__in=found.items), "incident")
    context = {
        "form": form,
        "listed": [(incident, sizes.get(incident.id, 1)) for incident in found.items],
        "next_cursor": found.next_cursor,
        "own_services": roles.services_of(request.user),
    }
    return render(request, "incidents/list.html", context)


@require_POST
@page
def acknowledge_many(request: Request) -> HttpResponse:
    ticked = [
        int(text) for text in request.POST.getlist("incident") if re.fullmatch(r"[0-9]{1,18}", text)
    ]
    waiting = list(visible.incidents(request.actor).filter(id__in=ticked, acknowledged_at=None))
    with transaction.atomic():
        for incident in sorted(waiting, key=attrgetter("id")):
            journal.acknowledge(incident, actor=request.actor)
    others = len(set(ticked)) - len(waiting)
    already = f" {others} had been acknowledged already." if others else ""
    messages.success(request, f"Acknowledged {len(waiting)}.{already}")
    return redirect(f"{reverse('incidents')}?{request.GET.urlencode()}")


@page
def show(request: Request, incident_id: int, template: str = PAGE) -> HttpResponse:
    incident, form = visible.incident(request.actor, incident_id), NoteForm(posted(request))
    if form.is_valid():
        journal.add_note(incident, actor=request.actor, note=form.cleaned_data["note"])
        return redirect(incident)
    if incident.intent:
        content.blank_unreadable(request.actor, [incident.intent])
    context = {
        "incident": incident,
        "form": form,
        "is_member": roles.is_member(request.user, incident.service_id),
        "may_read": content.may_read(request.actor, incident.service),
        "open_calls": Attempt.objects.filter(channel=incident.channel, ended_at=None).count(),
    }
    if incident.kind == Incident.Kind.OUTAGE:
        context |= _outage(request, incident, is_review=template != PAGE)
    else:
        context["timeline"] = journal.timeline(incident)[:MOST_ENTRIES]
    if request.htmx:
        return render(request, "incidents/update.html", context | {"is_update": True})
    return render(request, template, context, status=400 if form.errors else 200)


def _outage(request: Request, incident: Incident, *, is_review: bool) -> dict[str, Any]:
    """A review is printed and filed, so it is always counted afresh."""
    kept = None if is_review or "afresh" in request.GET else tallies.precomputed(incident)
    tally = kept or tallies.count(incident)
    results = tally.plan_results
    return {
        "counted_at": kept and kept.at,
        "trend": trend.of(incident),
        "report": report.of(incident, tally.progress) if is_review else tally.progress,
        "money": figures.money(tally.progress.amounts_in_doubt, request.actor),
        "timeline": journal.timeline(incident, results.keys())[:MOST_ENTRIES],
        "plans": [
            (plan, results.get(plan.id, {})) for plan in journal.plans(incident, results.keys())
        ],
    }


@require_POST
@page
def acknowledge(request: Request, incident_id: int) -> HttpResponse:
    incident = visible.incident(request.actor, incident_id)
    journal.acknowledge(incident, actor=request.actor)
    incident.refresh_from_db()
    if incident.acknowledged_by == request.actor.name:
        messages.success(request, "Acknowledged.")
    else:
        messages.info(request, f"{incident.acknowledged_by} had already acknowledged it.")
    return redirect(incident)
