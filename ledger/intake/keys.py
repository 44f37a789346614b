"""Keys that Onceward makes: from named values of a payload, or from all of it."""

import hashlib
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ledger.errors import InvalidPayload
from ledger.formats import documents
from ledger.intake import forms

# The client's own keys from content begin the same way.
_OF_CONTENT = re.compile(r"content\d:")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,60})(\.\d{1,60})?([eE][+-]?\d{1,3})?")
_MISSING: tuple[object, ...] = (None, "", [], {})


def from_values(payload: Any, pointers: Sequence[str]) -> str:
    if any(pointer.startswith("/body") for pointer in pointers):
        payload = forms.opened(payload)
    return "v2:" + _sha256([_plain(_at(payload, pointer)) for pointer in pointers])


def from_content(*content: Any) -> str:
    return "content1:" + _sha256(content)


def is_from_content(key: str) -> bool:
    return bool(_OF_CONTENT.match(key))


def _at(payload: Any, pointer: str) -> Any:
    value = payload
    for step in pointer.split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    if (value.strip() if isinstance(value, str) else value) in _MISSING:
        field = "payload" + pointer.replace("/", ".")
        raise InvalidPayload.about(field, "is required, since this channel makes its key from it")
    return value


def _plain(value: Any) -> Any:
    """47500, 47500.00 and "47500" are one value, so that respelling it cannot make a new key."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    text = value.strip() if isinstance(value, str) else documents.dump(value).decode()
    return str(Decimal(text).as_integer_ratio()) if _NUMBER.fullmatch(text) else text


def _sha256(value: Any) -> str:
    return hashlib.sha256(documents.dump(value, canonical=True)).hexdigest()
