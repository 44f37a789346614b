"""Conditions on a provider's JSON, such as `{"/ok": true}`: JSON Pointers and their values.

In place of a value, `{"present": true}` asks for any, and `{"present": false}` for none.
"""

import math
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator

from ledger.providers.kit import foreign_json

ABSENT = object()


def _pointer(pointer: str) -> str:
    if not re.fullmatch(r"(/([^/~]|~[01])*)+", pointer):
        raise ValueError("must be a JSON Pointer, such as /data/id")
    return pointer


def _wanted(wanted: Any) -> Any:
    def is_plain(value: Any) -> bool:
        is_number = isinstance(value, float) and math.isfinite(value)
        return is_number or value is None or isinstance(value, str | int)

    if isinstance(wanted, dict) and list(wanted) == ["present"] and type(wanted["present"]) is bool:
        return wanted
    if wanted == [] or not all(map(is_plain, _choices(wanted))):
        raise ValueError(
            "must be text, a number, true or false, a list of those that may match, "
            "{ present = true } or { present = false }"
        )
    return wanted


Pointer = Annotated[str, AfterValidator(_pointer)]
Conditions = dict[Pointer, Annotated[Any, AfterValidator(_wanted)]]


def read(body: bytes) -> Any:
    """The document, or `ABSENT` if it is not JSON or gives one name two values."""
    try:
        return foreign_json.load(body, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except ValueError:
        return ABSENT


def at(document: Any, pointer: str) -> Any:
    for escaped in pointer.split("/")[1:]:
        step = escaped.replace("~1", "/").replace("~0", "~")
        if isinstance(document, dict):
            document = document.get(step, ABSENT)
        elif isinstance(document, list) and re.fullmatch("0|[1-9][0-9]{0,8}", step):
            document = document[int(step)] if int(step) < len(document) else ABSENT
        else:
            return ABSENT
    return document


def hold(conditions: Conditions, document: Any) -> bool:
    """Whether there are conditions, and the document meets every one."""
    return bool(conditions) and all(
        any(_is_same(at(document, pointer), choice) for choice in _choices(wanted))
        for pointer, wanted in conditions.items()
    )


def about(conditions: Conditions, document: Any) -> Conditions:
    """Those on which the document has something to say."""
    return {p: wanted for p, wanted in conditions.items() if at(document, p) is not ABSENT}


def _choices(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def _is_same(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        # APIs say "no error" with null, false, 0 and [] as often as by leaving it out.
        return wanted["present"] is (found is not ABSENT and bool(found))
    # To Python, 1 is true and 0 is false.
    if isinstance(found, bool) or isinstance(wanted, bool):
        return found is wanted
    found, wanted = (Decimal(str(v)) if isinstance(v, float) else v for v in (found, wanted))
    return bool(found == wanted)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a name appears twice")
    return fields
