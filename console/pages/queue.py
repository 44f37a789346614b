"""The queue, and its live updates."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from console.pages import guidance, rows
from console.pages.frame import Request, page
from ledger.models import Intent
from ledger.states import STATE_TABLE

PAGE_SIZE = 50
LIVE_CELLS = ("state", "owner", "due", "evidence", "next")
_CHIPS = {"q": "search"}


@page
def queue(request: Request) -> HttpResponse:
    selection = rows.Selection.read(request.actor, request.GET)
    counts = selection.counts()
    context: dict[str, Any] = {
        "selection": selection,
        "title": rows.VIEWS[selection.view],
        "views": [
            {"name": name, "label": label, "count": _shown(name, counts[name])}
            for name, label in rows.VIEWS.items()
            if counts[name] or name != "partly_refused" or name == selection.view
        ],
        "now": timezone.now(),
        "cells": LIVE_CELLS,
    }
    if request.htmx:
        return _update(request, selection, context)
    found = selection.page(request.GET.get("cursor"), PAGE_SIZE)
    context.update(
        rows=[guidance.Row(intent) for intent in found.items],
        next_cursor=found.next_cursor,
        state_table=STATE_TABLE,
        chips=[
            {"name": _CHIPS.get(name, name), "value": value, "without": _address(selection, name)}
            for name, value in selection.filters.items()
        ],
        update_url=_address(
            selection,
            shown=" ".join(intent.id.hex for intent in found.items),
            since=context["now"].timestamp(),
        ),
        is_first_use=not counts["all"] and not selection.filters,
    )
    return render(request, "queue/page.html", context)


def _address(selection: rows.Selection, without: str = "", **more: Any) -> str:
    query = {"view": selection.view, **selection.filters, **more}
    return "/?" + urlencode({name: value for name, value in query.items() if name != without})


def _shown(view: str, count: int) -> str:
    is_capped = view in ("all", "partly_refused") and count > rows.COUNT_AT_MOST
    return f"{rows.COUNT_AT_MOST:,}+" if is_capped else f"{count:,}"


def _update(request: Request, selection: rows.Selection, context: dict[str, Any]) -> HttpResponse:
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
        rows=[guidance.Row(intent) for intent in rows.for_display(shown)],
        new=new[: rows.COUNT_AT_MOST].count(),
        is_update=True,
    )
    return render(request, "queue/update.html", context)
