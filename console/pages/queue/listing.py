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

from console.pages.common import exports
from console.pages.common.frame import Request, page
from console.pages.intent.wording import cells, guidance
from console.pages.queue import filters, posting, selections
from ledger import history
from ledger.access import roles
from ledger.errors import Invalid
from ledger.models import Intent
from ledger.states import STATE_TABLE
from reconciliation.models import Case, CaseKind, PlanStep
from reconciliation.standing.preconditions import DISMISSABLE

PAGE_SIZE = 50
MAX_SAVED_VIEWS = 20
_FIELDS = "id state channel reference purpose recipient key run_id created_at settled_at"
COLUMNS: exports.Columns[guidance.Row] = {
    **{name: attrgetter(f"intent.{name}") for name in _FIELDS.split()},
    "owner": lambda row: row.case and row.case.owner,
    "review_due": lambda row: row.case and row.case.due_at,
    "latest_evidence": lambda row: row.evidence and row.evidence.finding,
    "next_step": lambda row: row.next_step,
    "summary": attrgetter("intent.summary"),
    "amount": lambda row: row.intent.money and row.intent.money.value,
    "currency": attrgetter("intent.currency"),
    "case": lambda row: row.case and row.case.kind,
    "provider_id": lambda row: (row.intent.result or {}).get("id"),
}
_CHIPS = {"q": "search", "from_day": "from", "to_day": "to", "sort": "order"}


@page
def queue(request: Request) -> HttpResponseBase:
    selection = selections.Selection.read(request.actor, request.GET)
    if exports.is_wanted(request):
        return exports.respond("queue", COLUMNS, selection.page)
    counts = selection.counts()
    context: dict[str, Any] = {
        "selection": selection,
        "title": filters.VIEWS[selection.view],
        "views": [
            {
                "name": name,
                "label": label,
                "count": selection.count_in_words(name, counts.get(name)),
                "address": selection.address_of(name),
            }
            for name, label in filters.VIEWS.items()
            if counts.get(name) or name not in selections.SHOWN_IF_ANY or name == selection.view
        ],
        "now": timezone.now(),
        "own_services": roles.services_of(request.user),
        "address_of_all": selection.address_of("all"),
        "is_first_use": not selection.is_narrowed and not counts["all"],
    }
    if request.htmx:
        return _update(request, selection, context, counts[selection.view])
    found = selection.page(request.GET.get("cursor"), PAGE_SIZE)
    selection.form.offer_owners(selection.services)
    is_whole = not (found.next_cursor or request.GET.get("cursor"))
    may_have_rowless = counts.get(CaseKind.DISCREPANCY) and not request.GET.get("cursor")
    own = [row for row in found.items if row.intent.service_id in context["own_services"]]
    listed = _with_rowless(found.items, selection) if may_have_rowless else found.items
    context.update(
        rows=found.items,
        listed=cells.of(listed, request.user, context["own_services"]),
        next_cursor=found.next_cursor,
        state_table=STATE_TABLE,
        steps=PlanStep.choices,
        hidden_filters=["q", *(field.name for field in selection.form.hidden_fields())],
        may_decide=bool(own),
        may_pick=bool(own) or request.user.is_superuser,
        may_dismiss=any(row.case and row.case.kind in DISMISSABLE for row in own),
        may_answer=any(row.intent.awaits_approval for row in own),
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
            whole=int(is_whole),
            counted=counts[selection.view],
        ),
    )
    return render(request, "queue/page.html", context)


@page
@posting.post_only
def save_view(request: Request) -> HttpResponse:
    selection, own = selections.Selection.read(request.actor, request.GET), request.user.saved_views
    name = history.validate_text(request.POST.get("name", ""), "name")[:40]
    if "forget" in request.POST:
        own.filter(name=name).delete()
    elif own.exclude(name=name).count() >= MAX_SAVED_VIEWS:
        raise Invalid(f"You can save {MAX_SAVED_VIEWS} views. Forget one first.")
    elif (
        other := own.filter(name=name).exclude(query=selection.query()).first()
    ) and request.POST.get("replaces") != other.query:
        return render(request, "queue/replace_view.html", {"selection": selection, "other": other})
    else:
        own.update_or_create(name=name, defaults={"query": selection.query()})
        messages.success(request, f"Saved the view {name}.")
    return redirect(selection.address())


def _with_rowless(
    rows: list[guidance.Row], selection: selections.Selection
) -> list[guidance.Row | Case]:
    """The first page also has the cases that no row is about, each at its deadline's place."""
    listed: list[guidance.Row | Case] = [*rows]
    for case in selection.rowless_cases()[:PAGE_SIZE]:
        later = (row for row in rows if row.case and row.case.due_at > case.due_at)
        following = next(later, None)
        listed.insert(listed.index(following) if following else len(listed), case)
    return listed


def _since_last_visit(request: Request, selection: selections.Selection) -> dict[str, Any] | None:
    """Shown once after signing in, for whoever is taking over a shift."""
    if not (at := request.session.pop("last_visit", None)):
        return None
    cases = Case.objects.filter(service__in=selection.services)
    opened, settled = cases.filter(opened_at__gt=at).count(), cases.filter(closed_at__gt=at).count()
    return {"at": at, "opened": opened, "settled": settled}


def _update(
    request: Request, selection: selections.Selection, context: dict[str, Any], count: int
) -> HttpResponse:
    """New contents for the cells already on the page. Rows are never added, moved or removed."""
    ids, since, counted = [], timezone.now(), count
    with suppress(ValueError, OverflowError, OSError):
        ids = [UUID(text) for text in request.GET.get("shown", "").split()[:PAGE_SIZE]]
        since = datetime.fromtimestamp(float(request.GET.get("since", "")), UTC)
        counted = int(request.GET.get("counted", ""))
    shown = Intent.objects.filter(id__in=ids, service__in=selection.services)
    new = selection.rows().exclude(id__in=ids)
    # Where the page had the whole view, any other row is new to it, however it came.
    if ids and request.GET.get("whole") != "1":
        if selection.view in selections.OF_ROWS:
            new = new.filter(id__gt=max(ids), created_at__gt=since)
        else:
            new = new.filter(case_opened_at__gt=since)
    context.update(
        listed=cells.of(guidance.Row.of_many(list(shown)), request.user, context["own_services"]),
        new=max(new[: selections.COUNT_AT_MOST].count(), count - counted),
        noun="row" if selection.view in selections.OF_ROWS else "case",
        is_update=True,
    )
    return render(request, "queue/update.html", context)
