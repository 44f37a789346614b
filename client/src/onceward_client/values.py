"""Python values as JSON that is the same in every process, and keys made from it."""

import dataclasses
import hashlib
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import MAX_PREC, Context, Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import simplejson


def as_json(value: Any) -> Any:
    """Raises TypeError for anything else: a `repr` can hold an address, or a secret."""
    try:
        return _as_json(value)
    except RecursionError:
        raise TypeError("a value that contains itself has no JSON form") from None


def digest(document: Any) -> str:
    """Neither the order of names nor the spelling of a number changes it."""
    return hashlib.sha256(_canonical(document).encode()).hexdigest()


def _as_json(value: Any) -> Any:
    match value:
        case Enum():
            return _as_json(value.value)
        case None | bool() | int() | str():
            return value
        case float() | Decimal():
            if not Decimal(value).is_finite():
                raise TypeError("a number that is not finite has no JSON form")
            return value
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
        case date() | time():
            return value.isoformat()
        case UUID() | PurePath() | timedelta():
            return str(value)
        case bytes() | bytearray():
            return {"sha256": hashlib.sha256(value).hexdigest()}
        case list() | tuple():
            return [_as_json(item) for item in value]
        case set() | frozenset():
            return sorted(map(_as_json, value), key=_canonical)
        case Mapping():
            named = {_name(name): _as_json(item) for name, item in value.items()}
            if len(named) < len(value):
                raise TypeError("a mapping has two keys with the same text")
            return named
    if dataclasses.is_dataclass(type(value)):
        return {f.name: _as_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return _as_json(value.model_dump())
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _name(key: Any) -> str:
    name = _as_json(key)
    return name if isinstance(name, str) else _canonical(name)


def _canonical(document: Any) -> str:
    def number(text: str) -> Decimal:
        return Decimal(text).normalize(Context(prec=MAX_PREC))

    plain = simplejson.loads(simplejson.dumps(document), parse_int=number, parse_float=number)
    return simplejson.dumps(plain, sort_keys=True, separators=(",", ":"))
