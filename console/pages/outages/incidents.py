"""Incidents: the list, one incident, and its printable report."""

from operator import attrgetter
from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console import paging, visible
from console.pages.common import exports
from console.pages.common.confirm import posted
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request, page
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


class NoteForm(Form):
    note = words_field("Add a note", "Everyone on the service sees it, here and on each row.")


@page
def index(request: Request) -> HttpResponseBase:
    rows = visible.incidents(request.actor).select_related("channel", "intent")
    if exports.is_wanted(request):
        return exports.respond("incidents", COLUMNS, lambda *at: paging.page(rows, ["-id"], *at))
    found = paging.page(rows, ["-id"], request.GET.get("cursor"), 50)
    sizes = figures.tally(Case.objects.filter(incident__in=found.items), "incident")
    listed = [(incident, sizes.get(incident.id, 1)) for incident in found.items]
    return render(
        request, "incidents/list.html", {"listed": listed, "next_cursor": found.next_cursor}
    )


@page
def show(request: Request, incident_id: int, template: str = PAGE) -> HttpResponse:
    incident, form = visible.incident(request.actor, incident_id), NoteForm(posted(request))
    if form.is_valid():
        journal.add_note(incident, actor=request.actor, note=form.cleaned_data["note"])
        return redirect(incident)
    if incident.intent:
        content.screen(request.actor, [incident.intent])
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
    return render(request, template, context, status=400 if form.errors else 200)


def _outage(request: Request, incident: Incident, *, is_review: bool) -> dict[str, Any]:
    """A review is printed and filed, so it is always counted afresh."""
    kept = None if is_review or "afresh" in request.GET else tallies.kept(incident)
    tally = kept or tallies.count(incident)
    results = tally.plan_results
    return {
        "counted_at": kept and kept.at,
        "report": report.of(incident, tally.progress) if is_review else tally.progress,
        "money": figures.money(tally.amounts_in_doubt, request.actor),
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
