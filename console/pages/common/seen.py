"""Optimistic locking for forms: each carries the facts that it showed, which are checked again.

The template's `{% guard seen %}` writes them into the form.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from django import forms
from django.db import transaction
from django.http import HttpRequest

from console.templatetags.onceward import in_zone
from ledger import transitions
from ledger.errors import Refusal, StaleVersion, printable
from ledger.models import Intent
from reconciliation.standing.known import Standing

Result = TypeVar("Result")
# By label, or by the name of the field that edits the fact. A field's is what a browser would post.
Facts = Mapping[str, str | list[str]]


class Moved(StaleVersion):
    pass


class Mark(str):
    """A fact that is a version or a hash, and so is never shown. Its name is a whole sentence."""


class Seen:
    def __init__(
        self,
        request: HttpRequest,
        read: Callable[[], Facts],
        lock: Callable[[], object] = lambda: None,
        *,
        name: str = "seen",
    ) -> None:
        """`lock` stops others from changing the facts, and makes `read` give the newest."""
        self._read, self._lock = read, lock
        self._carried = request.POST.get(name, "")

    @classmethod
    def on(
        cls,
        request: HttpRequest,
        intent: Intent,
        read: Callable[[Standing], Facts],
        name: str = "seen",
    ) -> "Seen":
        def lock() -> None:
            transitions.lock(intent.id)
            intent.refresh_from_db()

        return cls(request, lambda: read(Standing(intent)), lock, name=name)

    @staticmethod
    def now(known: Standing, read: Callable[[Standing], Facts]) -> str:
        """For a form that is drawn afresh, whatever else was posted."""
        return json.dumps(read(known))

    def __str__(self) -> str:
        # A form that comes back with a typing error has still seen only what it first did.
        return self._carried or json.dumps(self._read())

    def then(self, act: Callable[[], Result], form: forms.Form | None = None) -> Result:
        """Act, unless a fact has moved. A refusal's own record is committed before it is raised."""
        with transaction.atomic():
            try:
                self._lock()
                self.require(form)
                return act()
            except Refusal as refusal:
                refused = refusal
        raise refused

    def require(self, form: forms.Form | None = None) -> None:
        if not self._carried:
            return
        then, now = _parse(self._carried), self._read()
        moved = {name: value for name, value in now.items() if then.get(name) != value}
        if not moved:
            return
        self._carried, changes = "", []
        plain = {name: value for name, value in moved.items() if not isinstance(value, Mark)}
        for name, value in plain.items():
            label = form[name].label if form is not None and name in form.fields else name
            changes.append(f"{label} was {_words(then.get(name))}, and is now {_words(value)}.")
            if form is not None and isinstance(value, list):
                _adopt(form, name, then.get(name), value)
        raise Moved(f"This changed after you opened the page. {' '.join(changes or moved)}")


def of_a_row(known: Standing) -> Facts:
    """What bears on any decision."""
    intent, hold, asked = known.intent, known.hold, known.request
    said = next(iter(known.comments), None)
    return {
        "Its state": intent.get_state_display().lower(),
        "Its timeline has something new.": Mark(intent.version),
        **of_a_case(known),
        "The latest comment": f"{said.actor}'s “{printable(said.reason, 150)}”" if said else "",
        "The hold": f"until {in_zone(hold.hold_until)}" if hold and hold.hold_until else "",
        "The open request": (
            f"{asked.decided_by}'s to {asked.get_action_display().lower()} (number {asked.id})"
            if asked
            else ""
        ),
    }


def of_a_case(known: Standing) -> Facts:
    """A row with no case has no facts, so that its refusal gives the real reason."""
    return {"Its owner": str(known.case.owner or "")} if known.case else {}


def of_a_form(form: forms.Form) -> Facts:
    """An unbound form's values. A password is never among them."""
    return {
        field.name: _as_posted(field)
        for field in form.visible_fields()
        if not isinstance(field.field.widget, forms.PasswordInput)
    }


def _as_posted(field: forms.BoundField) -> list[str]:
    value, widget = field.value(), field.field.widget
    if isinstance(widget, forms.CheckboxInput):
        return ["on"] if value else []
    written: Any = widget.format_value(value)
    return sorted(written) if isinstance(written, list) else [written or ""]


def _adopt(form: forms.Form, name: str, was: object, now: list[str]) -> None:
    """A field that the person left alone takes the newer value, so sending again undoes nothing."""
    data: Any = form.data
    if sorted(text.replace("\r\n", "\n") for text in data.getlist(name)) == was:
        data.setlist(name, now)


def _parse(carried: str) -> dict[str, Any]:
    try:
        return dict(json.loads(carried))
    except (ValueError, TypeError, RecursionError):
        return {}


def _words(value: object) -> str:
    if value == ["on"]:
        return "ticked"
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return printable(text, 200) or "none"
