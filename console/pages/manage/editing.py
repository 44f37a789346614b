"""The shape of every admin form: check, save in one transaction, say so."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from pydantic import ValidationError

from console.pages.common.forms import Form
from console.pages.common.frame import Request
from ledger.errors import Invalid, Refusal
from reconciliation import cases


def edit(
    request: Request, form: Form, save: Callable[..., object], *, title: str, back: str, **more: Any
) -> HttpResponse:
    if form.is_bound and form.is_valid():
        try:
            with transaction.atomic():
                saved = save(**form.cleaned_data)
        except ValidationError as error:
            form.refuse(Invalid.from_pydantic(error))
        except Refusal as refusal:
            form.refuse(refusal)
        else:
            cases.hand_back(actor=request.actor)
            messages.success(request, f"Saved {saved}.")
            return redirect(back)
    context = {"form": form, "title": title, "back": back, **more}
    return render(request, "manage/form.html", context, status=400 if form.is_bound else 200)
