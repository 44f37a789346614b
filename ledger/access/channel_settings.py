"""A channel's settings as people may see them: addresses up to the host, and no header's value."""

import json
from collections.abc import Callable
from typing import Any

from django.utils.crypto import salted_hmac

from ledger.errors import Invalid
from ledger.formats import urls


def concealed(settings: dict[str, Any]) -> dict[str, Any]:
    """Each secret gives way to a keyed digest, so that a change still shows. Safe to repeat."""
    return _each_secret(settings, _conceal)


def concealed_json(text: str) -> str:
    """For the audit log, which holds settings as JSON text, or `None`."""
    settings = json.loads(text) if text.startswith("{") else {}
    hidden = concealed(settings)
    return text if hidden == settings else json.dumps(hidden, sort_keys=True)


def restored(typed: dict[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """A form's settings, with the saved value wherever the concealed one was left in place."""
    known: dict[str, str] = {}
    _each_secret(saved, lambda field, value: known.setdefault(_conceal(field, value), value))

    def restore(field: str, value: str) -> str:
        if urls.HIDDEN in value and value not in known:
            problem = "has a hidden part that was edited. Leave it as it was, or type all of it"
            raise Invalid.about(field, problem)
        return known.get(value, value)

    return _each_secret(typed, restore)


def _each_secret(
    table: dict[str, Any], replace: Callable[[str, str], str], within: str = ""
) -> dict[str, Any]:
    """Providers end the name of each setting that is an address with `url`."""
    result = dict(table)
    for name, value in table.items():
        if isinstance(value, dict):
            result[name] = _each_secret(value, replace, name)
        elif isinstance(value, str) and (within == "headers" or _is_an_address(name, within)):
            result[name] = replace(within or name, value)
    return result


def _is_an_address(name: str, within: str) -> bool:
    return name.endswith("url") and within in ("", "oauth")


def _conceal(field: str, value: str) -> str:
    shown = urls.HIDDEN if field == "headers" else urls.host_only(value)
    if urls.HIDDEN in value or shown == value:
        return value
    digest = salted_hmac("onceward channel settings", value, algorithm="sha256").hexdigest()
    return f"{shown} (hidden {digest[:8]})"
