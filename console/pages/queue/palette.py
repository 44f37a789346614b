"""What Ctrl-K finds: rows, pages and channels. The browser adds the open page's own actions."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from console.pages.common.frame import Request, page
from console.pages.queue import filters, selections
from console.queries import visible

MOST = 6
_PAGES = {
    "queue": "Queue",
    "inbox": "Inbox",
    "approvals": "Approvals",
    "incidents": "Incidents",
    "dashboard": "Dashboard",
    "channels": "Channels",
    "audit": "Audit trail",
    "suppressions": "Suppressions",
    "batches": "Batches",
    "account": "Your account and time zone",
    "own_tokens": "Your API tokens",
}
_FOR_ADMINS = {
    "people": "People",
    "services": "Services",
    "tokens": "Tokens",
    "secrets": "Secrets",
    "erase": "Erase a person",
    "new_channel": "Add a channel",
    "checklist": "Get started",
}


@page
def search(request: Request) -> HttpResponse:
    text = request.GET.get("q", "").strip()[:320]
    routes = _PAGES | (_FOR_ADMINS if request.user.is_superuser else {})
    places = [(label, reverse(route)) for route, label in routes.items()]
    rows, selection = [], selections.Selection.read(request.actor, {"q": text})
    if text:
        places += [
            (f"Queue: {words}", f"{reverse('queue')}?view={view}")
            for view, words in filters.VIEWS.items()
        ]
        places += [(f"Channel {c}", c.get_absolute_url()) for c in visible.channels(request.actor)]
        rows = selection.page(None, MOST).items
    context = {
        "rows": rows,
        "places": [place for place in places if text.casefold() in place[0].casefold()][: MOST * 2],
        "all_rows": selection.address() if len(rows) == MOST else "",
    }
    return render(request, "queue/palette.html", context)
