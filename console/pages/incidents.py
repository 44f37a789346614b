"""Incidents."""

from django.http import HttpResponse
from django.shortcuts import render

from console import paging, visible
from console.pages.frame import Request, page


@page
def index(request: Request) -> HttpResponse:
    rows = visible.incidents(request.actor).select_related("channel", "intent", "decision")
    incidents = paging.page(rows, ["-id"], request.GET.get("cursor"), 50)
    return render(request, "incidents/list.html", {"incidents": incidents})
