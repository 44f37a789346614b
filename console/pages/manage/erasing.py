import json
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render

from console.pages.common.confirm import posted
from console.pages.common.forms import Form, words_field
from console.pages.common.frame import Request, admin_page
from console.pages.common.seen import Seen
from ledger.errors import Refusal
from ledger.models import Intent
from reconciliation import erasure


class ErasureForm(Form):
    recipient = forms.CharField(label="Email address or customer id", max_length=320)
    reason = words_field("Reason", "It stays on record, so give a ticket and not a name.")


@admin_page
def erase(request: Request) -> HttpResponse:
    form = ErasureForm(posted(request))
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        recipient = form.cleaned_data["recipient"]
        try:
            found = erasure.find(recipient, actor=request.actor)
            facts = {"The number of rows to erase": str(len(found.erasable))}
            context.update(groups=_groups(found), seen=json.dumps(facts))
            # Only for the very person whose dry run was just shown.
            if request.POST.get("confirmed") == recipient:
                Seen(request, lambda: facts).require()
                done = erasure.erase_person(actor=request.actor, **form.cleaned_data)
                erased, kept = len(done.erasable), len(done.unsettled) + len(done.on_hold)
                messages.success(
                    request, f"Rows whose content is now erased: {erased:,}. Kept: {kept:,}."
                )
                return redirect(request.path)
        except Refusal as refusal:
            form.refuse(refusal)
    return render(request, "manage/erase.html", context, status=400 if form.errors else 200)


def _groups(found: erasure.Request) -> list[tuple[str, int, QuerySet[Intent]]]:
    groups = {
        "will be erased": found.erasable,
        "kept until settled": found.unsettled,
        "kept under a legal hold": found.on_hold,
    }
    return [
        (words, len(ids), Intent.objects.filter(id__in=ids[:20])) for words, ids in groups.items()
    ]
