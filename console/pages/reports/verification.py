"""For admins and auditors: verifying the history, and taking proof of it away."""

import tempfile

from django import forms
from django.contrib import messages
from django.http import FileResponse, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from console import tasks
from console.audit import keys, pack, sealing
from console.models import Checkpoint
from console.pages.common.confirm import posted
from console.pages.common.forms import DayField, Form
from console.pages.common.frame import Request, page
from ledger.access import roles
from ledger.errors import NotFound, Refusal
from ledger.models import Service


class PackForm(Form):
    service = forms.ModelChoiceField(
        Service.objects.all(), required=False, empty_label="Every service", to_field_name="name"
    )
    since = DayField("From")
    until = DayField("To", ends=True)


@page
def show(request: Request) -> HttpResponseBase:
    roles.require_auditor(request.actor)
    form = PackForm(posted(request))
    if form.is_valid():
        # The response closes it, which removes it.
        file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            scope = pack.Scope(**form.cleaned_data)
            pack.write(file, scope, by=request.actor.name)
            file.seek(0)
            return FileResponse(file, as_attachment=True, filename=scope.file_name)
        except Refusal as refusal:
            file.close()
            form.refuse(refusal)
    return render(request, "audit/verification.html", {"form": form, "key": keys.public()})


@require_POST
@page
def verify(request: Request) -> HttpResponse:
    roles.require_auditor(request.actor)
    tasks.verify_history.delay(request.actor.name)
    messages.info(request, "A worker is verifying the history. Reload to see the result.")
    return redirect("verification")


@page
def checkpoint(request: Request) -> HttpResponse:
    roles.require_auditor(request.actor)
    sealing.seal()
    if not (latest := Checkpoint.objects.order_by("position").last()):
        raise NotFound("There is no history yet.")
    name = f"onceward-checkpoint-{latest.position}.json"
    return JsonResponse(
        sealing.describe(latest), headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )
