"""Retiring, restoring, renaming and deleting a channel or a service."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from console.api.problems import status_of
from console.config import lifecycle, staffing
from console.config.lifecycle import Subject
from console.pages.common.confirm import posted
from console.pages.common.forms import Form
from console.pages.common.frame import Request, admin_page
from console.pages.common.seen import Facts, Seen
from ledger.errors import Refusal
from ledger.models import Channel, Service

_DONE = {"retire": "Retired", "restore": "Restored", "rename": "Renamed to", "delete": "Deleted"}


class RenameForm(Form):
    name = forms.CharField(label="New name", max_length=64)


@admin_page
def channel(request: Request, channel_id: int, change: str) -> HttpResponse:
    return _change(request, get_object_or_404(Channel, id=channel_id), change)


@admin_page
def service(request: Request, service_id: int, change: str) -> HttpResponse:
    return _change(request, get_object_or_404(Service, id=service_id), change)


def _change(request: Request, subject: Subject, change: str) -> HttpResponse:
    if change not in _DONE:
        raise Http404
    form = (RenameForm if change == "rename" else Form)(
        posted(request), initial={"name": subject.name}
    )

    def lock() -> None:
        nonlocal subject
        staffing.lock()
        subject = _afresh(subject)

    @transaction.atomic
    def act() -> None:
        if change == "rename":
            lifecycle.rename(subject, form.cleaned_data["name"])
        elif change == "delete":
            lifecycle.delete(subject)
        else:
            lifecycle.set_retired(subject, change == "retire")

    seen, status = Seen(request, lambda: _facts(subject), lock), 400 if form.errors else 200
    if form.is_valid():
        try:
            seen.then(act)
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
            subject = _afresh(subject)
        else:
            messages.success(request, f"{_DONE[change]} {subject}.")
            return redirect(_home(subject))
    context = {
        "title": f"{change.capitalize()} {subject}",
        "consequences": _consequences(subject, change),
        "button": change.capitalize(),
        "is_dangerous": change in ("retire", "delete"),
        "back": _home(subject),
        "form": form,
        "seen": seen,
    }
    return render(request, "manage/change.html", context, status=status)


def _afresh(subject: Subject) -> Subject:
    if isinstance(subject, Service):
        return get_object_or_404(Service, id=subject.id)
    return get_object_or_404(Channel, id=subject.id)


def _facts(subject: Subject) -> Facts:
    if isinstance(subject, Service):
        return {"Its name": subject.name, "Its list of channels": _channels(subject)}
    return {"Its name": subject.name}


def _channels(subject: Service) -> str:
    return ", ".join(subject.channels.values_list("name", flat=True))


def _home(subject: Subject) -> str:
    if isinstance(subject, Service):
        return reverse("services")
    return subject.get_absolute_url() if subject.id else reverse("channels")


def _consequences(subject: Subject, change: str) -> list[str]:
    if change == "restore":
        if isinstance(subject, Channel) and subject.service.retired:
            return [
                f"It takes new submissions once its service, {subject.service}, is restored too."
            ]
        return ["It takes new submissions again."]
    if change == "rename":
        return ["Applications and configuration files that use the old name must be changed too."]
    if change == "retire":
        channels = subject.channels.all() if isinstance(subject, Service) else [subject]
        paused = ", ".join(channel.name for channel in channels if channel.flow.paused_at)
        return [
            "New submissions are refused. Repeats are still answered, and open cases can still be "
            "settled. You can restore it.",
            f"Queued rows on {paused} wait until it is resumed."
            if paused
            else "Queued rows are still sent.",
            *(
                f"The alerts of {alerting.service} will no longer go this way."
                for alerting in lifecycle.alerts_through(subject)
            ),
        ]
    if isinstance(subject, Service):
        names = _channels(subject) or "none"
        return [f"Its tokens and its channels ({names}) go with it. This cannot be undone."]
    return ["A token that is limited to it alone is revoked. This cannot be undone."]
