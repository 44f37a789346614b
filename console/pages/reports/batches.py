"""Batches and their progress."""

from operator import attrgetter

from django.http import HttpResponseBase
from django.shortcuts import render

from console.pages.common import exports
from console.pages.common.frame import Request, page
from console.queries import paging, visible
from ledger.errors import NotFound
from ledger.intake import batches
from ledger.models import Batch, BatchItem
from ledger.states import SETTLED

BATCH_COLUMNS: exports.Columns[Batch] = {
    name: attrgetter(name) for name in ("key", "service", "caller", "created_at")
}
ITEM_COLUMNS: exports.Columns[BatchItem] = {
    "key": lambda item: (item.intent or item).key,
    "intent": attrgetter("intent_id"),
    "outcome": lambda item: item.intent.state if item.intent else item.code,
    "detail": attrgetter("detail"),
}


@page
def index(request: Request) -> HttpResponseBase:
    rows = visible.batches(request.actor).select_related("service")
    if exports.is_wanted(request):
        return exports.respond(
            "batches", BATCH_COLUMNS, lambda *at: paging.page(rows, ["-id"], *at)
        )
    listed = paging.page(rows, ["-id"], request.GET.get("cursor"), 50)
    return render(request, "batches/list.html", {"batches": listed})


@page
def show(request: Request, batch_id: int) -> HttpResponseBase:
    batch = visible.batches(request.actor).filter(id=batch_id).first()
    if batch is None:
        raise NotFound("There is no such batch.")
    items = batch.items.select_related("intent")
    if exports.is_wanted(request):
        return exports.respond("batch", ITEM_COLUMNS, lambda *at: paging.page(items, ["id"], *at))
    states = batches.states(batch)
    recorded, refused = sum(states.values()), items.filter(intent=None).count()
    size = f"{recorded}+{refused}"
    context = {
        "batch": batch,
        "size": size,
        "has_changed": request.GET.get("seen", size) != size,
        "states": states.items(),
        "recorded": recorded,
        "settled": sum(states.get(state, 0) for state in SETTLED),
        "refused": refused,
    }
    listed = paging.page(items, ["id"], request.GET.get("cursor"), 100)
    template = "batches/update.html" if request.htmx else "batches/page.html"
    return render(request, template, {**context, "items": listed, "is_update": request.htmx})
