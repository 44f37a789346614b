"""The queue, with its saved views and live updates."""

from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from console.pages.common import exports
from console.pages.common.frame import Request, page
from console.pages.intent import guidance
from console.pages.queue import selections
from ledger import history
from ledger.access import roles
from ledger.errors import Invalid
from ledger.models import Intent
from ledger.states import STATE_TABLE
from reconciliation.models import Case, Step

PAGE_SIZE = 50
MAX_SAVED_VIEWS = 20
LIVE_CELLS = ("state", "owner", "due", "evidence", "next")
_FIELDS = "id state channel reference purpose recipient key run_id created_at settled_at"
COLUMNS: exports.Columns[guidance.Row] = {
    **{name: attrgetter(f"intent.{name}") for name in _FIELDS.split()},
    "owner": lambda row: row.case and row.case.owner,
    "review_due": lambda row: row.case and row.case.due_at,
    "latest_evidence": lambda row: row.evidence and row.evidence.finding,
    "next_step": attrgetter("next_step"),
}
_CHIPS = {"q": "search"}


@page
def queue(request: Request) -> HttpResponseBase:
    selection = selections.Selection.read(request.actor, request.GET)
    if exports.is_wanted(request):
        return exports.respond("queue", COLUMNS, selection.page)
    counts = selection.counts()
    context: dict[str, Any] = {
        "selection": selection,
        "title": selections.VIEWS[selection.view],
        "views": [
            {"name": name, "label": label, "count": _shown(name, counts[name])}
            for name, label in selections.VIEWS.items()
            if counts[name] or name != "partly_refused" or name == selection.view
        ],
        "now": timezone.now(),
        "cells": LIVE_CELLS,
    }
    if request.htmx:
        return _update(request, selection, context)
    found = selection.page(request.GET.get("cursor"), PAGE_SIZE)
    context.update(
        rows=found.items,
        next_cursor=found.next_cursor,
        state_table=STATE_TABLE,
        steps=Step.choices,
        own_services=roles.services_of(request.user),
        saved_views=(saved := list(request.user.saved_views.all())),
        saved_as=next((view for view in saved if view.query == selection.query()), None),
        since_last_visit=_since_last_visit(request, selection),
        chips=[
            {"name": _CHIPS.get(name, name), "value": value, "without": selection.address(name)}
            for name, value in selection.filters.items()
        ],
        update_url=selection.address(
            shown=" ".join(row.intent.id.hex for row in found.items),
            since=context["now"].timestamp(),
        ),
        is_first_use=not counts["all"] and not selection.filters,
    )
    return render(request, "queue/page.html", context)


@require_POST
@page
def save_view(request: Request) -> HttpResponse:
    selection, own = selections.Selection.read(request.actor, request.GET), request.user.saved_views
    name = history.words(request.POST.get("name", ""), "name")[:40]
    if "forget" in request.POST:
        own.filter(name=name).delete()
    elif own.exclude(name=name).count() >= MAX_SAVED_VIEWS:
        raise Invalid(f"You can save {MAX_SAVED_VIEWS} views. Forget one first.")
    else:
        own.update_or_create(name=name, defaults={"query": selection.query()})
        messages.success(request, f"Saved the view {name}.")
    return redirect(selection.address())


def _since_last_visit(request: Request, selection: selections.Selection) -> dict[str, Any] | None:
    """Shown once after signing in, for whoever is taking over a shift."""
    if not (at := request.session.pop("last_visit", None)):
        return None
    cases = Case.objects.filter(service__in=selection.services)
    opened, settled = cases.filter(opened_at__gt=at).count(), cases.filter(closed_at__gt=at).count()
    return {"at": at, "opened": opened, "settled": settled}


def _shown(view: str, count: int) -> str:
    is_capped = view in selections.NOT_CASES and count > selections.COUNT_AT_MOST
    return f"{selections.COUNT_AT_MOST:,}+" if is_capped else f"{count:,}"


def _update(
    request: Request, selection: selections.Selection, context: dict[str, Any]
) -> HttpResponse:
    """New contents for the cells already on the page. Rows are never added, moved or removed."""
    ids, since = [], timezone.now()
    with suppress(ValueError, OverflowError, OSError):
        ids = [UUID(text) for text in request.GET.get("shown", "").split()[:PAGE_SIZE]]
        since = datetime.fromtimestamp(float(request.GET.get("since", "")), UTC)
    shown = Intent.objects.filter(id__in=ids, service__in=selection.services)
    if selection.order == ["-id"]:
        new = selection.rows().filter(id__gt=max(ids, default=UUID(int=0)), created_at__gt=since)
    else:
        new = selection.rows().filter(case__opened_at__gt=since).exclude(id__in=ids)
    context.update(
        rows=guidance.Row.many(list(shown.select_related("case"))),
        new=new[: selections.COUNT_AT_MOST].count(),
        is_update=True,
    )
    return render(request, "queue/update.html", context)
