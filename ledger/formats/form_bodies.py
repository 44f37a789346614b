"""Forms and raw bodies as named values, so that keys can be made from them."""

import base64
import re
from contextlib import suppress
from email.message import Message
from typing import Any

from ledger.errors import Invalid, TooLarge
from ledger.formats import documents, urlencoded

FORM = "application/x-www-form-urlencoded"

_NESTED = re.compile(r"[^\[\]]+(\[[^\[\]]+\]){1,20}")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def media_type(content_type: str) -> Message:
    header = Message()
    header["Content-Type"] = content_type
    return header


def fields(form: bytes) -> dict[str, Any]:
    """`a=1&a=2&b[c]=true` as a caller would write it in JSON. Raises ValueError."""
    tree: dict[str, Any] = {}
    for name, text in urlencoded.pairs(form, strict=True):
        *steps, last = re.findall(r"[^\[\]]+", name) if _NESTED.fullmatch(name) else [name]
        branch: Any = tree
        for step in steps:
            branch = branch.setdefault(step, {}) if isinstance(branch, dict) else None
        if not isinstance(branch, dict) or isinstance(branch.get(last), dict):
            raise ValueError("gives one name both a value and fields")
        words = {"true": True, "false": False}
        value = int(text) if _INTEGER.fullmatch(text) else words.get(text, text)
        if isinstance(branch.get(last), list):
            branch[last].append(value)
        else:
            branch[last] = [branch[last], value] if last in branch else value
    return tree


def with_parsed_body(payload: Any) -> Any:
    """An `api` payload with its `raw` JSON or form as `body`. Any other is given back as it is."""
    if not isinstance(payload, dict) or payload.get("body") is not None:
        return payload
    raw, content_type = payload.get("raw"), payload.get("content_type")
    if isinstance(raw, str) and isinstance(content_type, str):
        kind = media_type(content_type).get_content_type()
        if kind == FORM or kind.endswith(("/json", "+json")):
            with suppress(ValueError, Invalid, TooLarge):
                body = (fields if kind == FORM else documents.parse)(base64.b64decode(raw))
                documents.check(body, "body")
                rest = {n: v for n, v in payload.items() if n not in ("raw", "content_type")}
                return {**rest, "body": body}
    return payload
