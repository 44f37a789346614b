"""The service form's retention: a number and a unit, and a question before it gets shorter."""

from datetime import timedelta
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from console.config.specs import FOREVER
from console.pages.common.frame import Request
from ledger.formats import durations
from reconciliation.retention import Shortening

UNITS = {"d": "days", "mo": "months", "y": "years", "h": "hours", "m": "minutes"}
# Offered only where a file has set one.
_SMALL_UNITS = {"s": "seconds", "ms": "milliseconds"}
_AGREED = "retention_agreed"
_ASKED_AGAIN = "secret_asked_again"


class Unconfirmed(Exception):
    def __init__(self, shortening: Shortening) -> None:
        self.shortening = shortening


def initial(kept_for: timedelta | None) -> dict[str, Any]:
    number, unit = ("", "d") if kept_for is None else durations.number_and_unit(kept_for)
    return {"content_retention": str(number), "content_retention_unit": unit}


def units(current: str) -> list[tuple[str, str]]:
    return [*UNITS.items(), *(item for item in _SMALL_UNITS.items() if item[0] == current)]


def spelled(number: str, unit: str) -> str:
    """As a file would say it. Without a unit, the field may hold its own: `90d`."""
    if number.lower().replace(" ", "") in ("", FOREVER):
        return FOREVER
    if unit and not (number.isascii() and number.isdecimal()):
        raise forms.ValidationError("Enter a whole number, and choose its unit below.")
    try:
        durations.parse(number + unit)
    except ValueError:
        raise forms.ValidationError("Enter a number and a unit, up to 100 years.") from None
    return number + unit


def require_agreement(request: Request, shortening: Shortening | None) -> None:
    if shortening and request.POST.get(_AGREED) != _terms(shortening):
        raise Unconfirmed(shortening)


def ask(request: Request, form: forms.Form, shortening: Shortening) -> HttpResponse:
    secrets = [field for field in form if field.widget_type == "password" and field.data]
    for field in secrets:
        field.field.required = True
    names = [field.name for field in form if field.widget_type != "password"]
    carried = [(name, value) for name in names for value in request.POST.getlist(name)]
    carried += [(_ASKED_AGAIN, field.name) for field in secrets]
    context = {
        "shortening": shortening,
        "carried": [*carried, (_AGREED, _terms(shortening))],
        "secrets": secrets,
        "seen": request.POST.get("seen", ""),
    }
    return render(request, "manage/retention.html", context)


def require_secrets_again(request: Request, form: forms.Form) -> None:
    """Left empty under the question, a new secret would be dropped for the old one, unsaid."""
    for name in form.fields.keys() & request.POST.getlist(_ASKED_AGAIN):
        form.fields[name].required = True


def _terms(shortening: Shortening) -> str:
    """Not the exact count, which on a busy service would never stand still to be agreed to."""
    return (
        f"{shortening.after} {shortening.is_held} {shortening.rows and len(str(shortening.rows))}"
    )
