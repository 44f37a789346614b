"""The inbox: reading it, marking it read, and having it by email too."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from console.pages.common.forms import Form, MomentField
from console.pages.common.frame import Request, page
from console.queries import paging
from ledger import db
from ledger.errors import Invalid, NotFound
from reconciliation.inbox import mailing, reading

PAGE = 50


class ReadForm(Form):
    through = MomentField(required=False)
    open = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    read = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)


@page
def show(request: Request) -> HttpResponse:
    if request.htmx:
        return _arrivals(request)
    through, only_unread = db.now(), request.GET.get("view") == "unread"
    rows = (reading.unread if only_unread else reading.entries)(request.actor)
    rows = rows.select_related("service", "intent", "decision", "plan")
    context = {
        "entries": paging.page(rows, reading.NEWEST_FIRST, request.GET.get("cursor"), PAGE),
        "only_unread": only_unread,
        "through": through.isoformat(),
    }
    return render(request, "inbox/page.html", context)


def _arrivals(request: Request) -> HttpResponse:
    form = ReadForm(request.GET)
    through = form.cleaned_data["through"] if form.is_valid() else None
    new = reading.unread(request.actor).filter(at__gt=through).count() if through else 0
    return render(request, "inbox/update.html", {"new": new})


@require_POST
@page
def mark_read(request: Request) -> HttpResponse:
    """One entry or all of them. Opening an entry is a POST too, since it marks it read."""
    form = ReadForm(request.POST)
    if not form.is_valid():
        raise Invalid("That form could not be read. Open the inbox again.")
    given = form.cleaned_data
    if given["open"]:
        entry = reading.entries(request.actor).filter(id=given["open"]).first()
        if entry is None:
            raise NotFound("That is no longer in your inbox.")
        # It leads to how things stand now, however much it has grown.
        reading.mark_read(request.actor, through=None, entry_id=entry.id)
        return redirect(entry)
    reading.mark_read(request.actor, through=given["through"], entry_id=given["read"])
    return redirect(reverse("inbox", query=request.GET))


@require_POST
@page
def choose_email(request: Request) -> HttpResponse:
    by_email = bool(request.POST.get("by_email"))
    mailing.choose(request.user, by_email=by_email)
    messages.success(request, f"Email for your inbox is {'on' if by_email else 'off'}.")
    return redirect("account")
