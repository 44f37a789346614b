"""The page that erases one person's data, after a dry run."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.erasure import requests
from console.pages.common.confirm import posted
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request, admin_page
from console.pages.common.seen import Seen
from ledger.errors import Refusal
from ledger.models import Intent
from reconciliation.models import PendingErasure


class ErasureForm(Form):
    recipient = forms.CharField(label="Email address, phone number or customer id", max_length=320)
    reason = words_field("Reason", "It stays on record, so give a ticket and not a name.")


@admin_page
def erase(request: Request) -> HttpResponse:
    form = ErasureForm(posted(request))
    context: dict[str, Any] = {
        "form": form,
        "not_searched": requests.NOT_SEARCHED,
        "pending": PendingErasure.objects.count(),
    }
    if form.is_valid():
        recipient = form.cleaned_data["recipient"]
        try:
            found = requests.find(recipient, actor=request.actor)
            facts = {"The number of rows to erase": str(len(found.erasable) + len(found.unsettled))}
            context.update(found=found, groups=_groups(found), seen=json.dumps(facts))
            # Only for the very person whose dry run was just shown.
            if request.POST.get("confirmed") == recipient:
                Seen(request, lambda: facts).require()
                done = requests.erase_person(actor=request.actor, **form.cleaned_data)
                messages.success(
                    request,
                    f"Rows whose content is now erased: {len(done.erasable):,}. "
                    f"Other places that it was removed from: {sum(done.places.values()):,}. "
                    f"To be erased once settled: {len(done.unsettled):,}. "
                    f"Kept under a legal hold: {len(done.on_hold):,}.",
                )
                return redirect(request.path)
            if "confirmed" in request.POST:
                messages.warning(request, "The address has changed, so nothing was erased.")
        except Refusal as refusal:
            form.refuse(refusal)
    return render(request, "manage/erase.html", context, status=400 if form.errors else 200)


def _groups(found: requests.Request) -> list[tuple[str, int, QuerySet[Intent]]]:
    groups = {
        "to be erased now": found.erasable,
        "kept until settled, and erased then": found.unsettled,
        "kept under a legal hold: ask again when it has ended": found.on_hold,
    }
    return [
        (words, len(ids), Intent.objects.filter(id__in=ids[:20])) for words, ids in groups.items()
    ]
