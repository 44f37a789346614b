"""The shape of every admin form: check, save in one transaction, say so."""

import json
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from pydantic import ValidationError

from console.config import staffing
from console.pages.common.forms import Form
from console.pages.common.frame import Request
from console.pages.common.seen import Moved, Seen, of_a_form
from console.pages.manage import secret_fields
from ledger.errors import Invalid, Refusal


def edit(
    request: Request,
    form: Form,
    save: Callable[..., object],
    *,
    title: str,
    back: str,
    as_saved: Callable[[], Form] | None = None,
    before_commit: Callable[[], None] = lambda: None,
    **more: Any,
) -> HttpResponse:
    """`as_saved` makes an unbound form from the record as it is now, if there is one."""
    seen = Seen(request, lambda: of_a_form(as_saved()) if as_saved else {}, staffing.lock)

    def commit() -> tuple[object, list[str]]:
        with transaction.atomic():
            with staffing.change(request.actor) as stranded:
                saved = save(**form.cleaned_data)
            before_commit()
        return saved, stranded

    if "start" in request.GET:
        back = reverse("checklist")
    status = 400 if form.is_bound else 200
    if form.is_bound and form.is_valid():
        try:
            saved, stranded = seen.then(commit, form)
        except ValidationError as error:
            form.refuse(Invalid.from_pydantic(error))
        except Refusal as refusal:
            form.refuse(refusal)
            status = 409 if isinstance(refusal, Moved) else 400
        else:
            messages.success(request, f"Saved {saved}.")
            if stranded:
                messages.warning(request, " ".join(stranded))
            return redirect(back)
    if form.is_bound:
        secret_fields.forget(form)
    # A new form carries its own values, which may already be older than the record.
    carried = seen if form.is_bound else json.dumps(of_a_form(form))
    context = {"form": form, "title": title, "back": back, "seen": carried, **more}
    return render(request, "manage/form.html", context, status=status)
