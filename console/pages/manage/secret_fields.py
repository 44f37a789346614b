"""Fields that take a secret, and never give one back."""

from typing import Any

from django import forms

from ledger.formats import urls
from ledger.providers.kit import environment

KEPT = "Stored encrypted, and never shown again."


def password(label: str, help_text: str = "", *, is_set: bool = False) -> forms.CharField:
    # "new-password" keeps a browser from filling in the admin's own.
    attrs = {"autocomplete": "new-password", "placeholder": "Empty keeps it" if is_set else ""}
    return forms.CharField(
        label=label, help_text=help_text or KEPT, required=False, widget=forms.PasswordInput(attrs)
    )


def explain_hidden(form: forms.Form) -> None:
    for name in form.fields.keys() & form.initial.keys():
        if f"{urls.HIDDEN} (hidden " in str(form.initial[name]):
            form.fields[name].help_text += " What is hidden is kept, unless you type over it."


def forget(form: forms.Form) -> None:
    """Before a refused form is shown again: a secret may have been typed in place of its name."""
    data: Any = form.data
    for field in form:
        text = str(data.get(field.name, ""))
        if not all(_is_a_secrets_name(name) for name in _names_in(field.name, text) if name):
            data[field.name] = field.field.prepare_value(field.initial) or ""
        if text and isinstance(field.field.widget, forms.PasswordInput):
            field.help_text = "What you typed here was not kept."
            field.field.widget.attrs["placeholder"] = "Type it again"


def _names_in(field: str, text: str) -> list[str]:
    if field.endswith("_env"):
        return [text.strip()]
    return [
        line.split(":", 1)[-1].strip()
        for line in text.splitlines()
        if field == "secret_headers" or (field == "oauth" and "client_secret" in line)
    ]


def _is_a_secrets_name(text: str) -> bool:
    try:
        return text.isascii() and text.isidentifier() and bool(environment.secret(text))
    except environment.NotConfigured:
        return False
