"""The guard against submitting one form twice. `frame.page` puts every POST through here."""

import hashlib
import time
from collections.abc import Callable
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from console.models import SpentForm
from ledger import db
from ledger.errors import Conflict

# How long a second click waits for the first.
WAIT_SECONDS = 10
# For a view that has acted and yet answers with a page: where a repeat should be sent.
DONE_HEADER = "Onceward-Done"


def guard(request: HttpRequest, respond: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """A form is spent when its view redirects. One that was refused or previewed may come again."""
    if not request.POST.get("form_id"):
        return respond()
    form_id, give_up_at = _identify(request), time.monotonic() + WAIT_SECONDS
    while True:
        spent, is_first = SpentForm.objects.get_or_create(id=form_id)
        if is_first:
            break
        if spent.went_to:
            messages.info(request, "That form was already submitted. This is how things stand.")
            return redirect(spent.went_to)
        if time.monotonic() > give_up_at:
            raise Conflict("That form was sent before, and has not finished. Check what it did.")
        db.release()
        time.sleep(0.05)
    response = respond()
    if went_to := response.get("Location") or response.get(DONE_HEADER):
        SpentForm.objects.filter(id=form_id).update(went_to=went_to)
    # After a failure of ours, nobody knows whether it acted.
    elif response.status_code < 500:
        spent.delete()
    return response


def _identify(request: HttpRequest) -> UUID:
    """The same form with other words in it, or another of its buttons, is another request."""
    fields = sorted(item for item in request.POST.lists() if item[0] != "csrfmiddlewaretoken")
    files = [(file.name, file.size) for _, sent in request.FILES.lists() for file in sent]
    whole = ascii([request.user.pk, request.get_full_path(), fields, files])
    return UUID(bytes=hashlib.sha256(whole.encode()).digest()[:16])
