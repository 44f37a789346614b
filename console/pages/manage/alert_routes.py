"""A service's alert routes as fields of its form. There is always room for two more."""

import re
from typing import Any

from django import forms

from console.pages.common.forms import Form, ListField, choices
from ledger.models import Channel
from reconciliation.notifications.routes import Route

SPARE = 2
_PARTS = ("channel", "format", "from", "to")
_FORMATS = [
    ("", "As suits the channel"),
    *{"email": "Email", "slack": "Slack", "json": "JSON", "pagerduty": "PagerDuty"}.items(),
]


def add(form: Form, routes: list[Route]) -> list[list[str]]:
    """Returns the names of each route's fields."""
    usable = Channel.objects.filter(is_reserved=False, retired=False, service__retired=False)
    names = sorted({*usable.values_list("name", flat=True), *(r["channel"] for r in routes)})
    groups = []
    for number in range(len(routes) + SPARE):
        fields = (
            forms.ChoiceField(label="Channel", choices=choices(names, "None"), required=False),
            forms.ChoiceField(label="Format", choices=_FORMATS, required=False),
            forms.CharField(label="Sender, for email", required=False, max_length=320),
            ListField(label="Recipients, if not the service's people", required=False),
        )
        groups.append([f"route_{number}_{part}" for part in _PARTS])
        form.fields.update(zip(groups[-1], fields, strict=True))
        for part in _PARTS if number < len(routes) else ():
            form.initial[f"route_{number}_{part}"] = routes[number][part]
    return groups


def take(given: dict[str, Any], groups: list[list[str]]) -> dict[int, dict[str, Any]]:
    """Removes them from a form's data. By its place in the form, each route that has a channel."""
    filled = ({p: given.pop(n, "") for p, n in zip(_PARTS, g, strict=True)} for g in groups)
    return {
        number: {part: value for part, value in route.items() if value}
        for number, route in enumerate(filled)
        if route["channel"]
    }


def field_named(in_a_file: str, places: list[int]) -> str:
    """Such as `route_1_from`, for a refusal that names `alerts[0].from`."""
    found = re.match(r"alerts\[(\d+)\]\.(channel|format|from|to)", in_a_file)
    return f"route_{places[int(found[1])]}_{found[2]}" if found else ""
