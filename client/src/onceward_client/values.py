"""Python values as JSON that is the same in every process."""

import dataclasses
import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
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


def classes(value: Any) -> list[str]:
    """What its JSON leaves out: the class of each enum, dataclass, model and named tuple in it."""
    kind = type(value)
    is_named = isinstance(value, Enum) or hasattr(kind, "_fields") or _fields(value) is not None
    inner = [classes(item) for item in _items(value)]
    if isinstance(value, set | frozenset):
        inner.sort()
    own = [f"{module_of(kind)}.{kind.__qualname__}"] if is_named else []
    return own + [name for names in inner for name in names]


def module_of(defined: Any) -> str:
    """The same whether its file was imported or run as a script."""
    name: str = getattr(defined, "__module__", None) or ""
    if name not in ("__main__", "__mp_main__"):
        return name
    script = sys.modules.get(name)
    spec, path = getattr(script, "__spec__", None), getattr(script, "__file__", None)
    return spec.name if spec else PurePath(path or "__main__").stem


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(type(value)):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return {name: getattr(value, name) for name in getattr(type(value), "model_fields", ())}
    return None


def _items(value: Any) -> list[Any]:
    named = value if isinstance(value, Mapping) else _fields(value)
    if named is not None:
        return [named[name] for name in sorted(named, key=str)]
    return list(value) if isinstance(value, list | tuple | set | frozenset) else []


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
        return _as_json(_fields(value))
    if hasattr(type(value), "model_dump"):
        # Stored keys were made from this form, so Pydantic's own is only for what has no other.
        with suppress(TypeError):
            return _as_json(value.model_dump())
    elif not type(value).__module__.startswith("pydantic"):
        raise TypeError(f"a {type(value).__name__} has no JSON form")
    return _by_pydantic(value)


def _by_pydantic(value: Any) -> Any:
    if _is_opaque(value):
        raise TypeError(f"a {type(value).__name__} holds a secret or an iterator")
    try:
        return sys.modules["pydantic_core"].to_jsonable_python(value, by_alias=False)
    except (KeyError, ValueError):
        raise TypeError(f"a {type(value).__name__} has no JSON form") from None


def _is_opaque(value: Any) -> bool:
    """Pydantic writes every secret as the same stars, and uses an iterator up."""
    is_itself = hasattr(value, "get_secret_value") or isinstance(value, Iterator)
    return is_itself or any(map(_is_opaque, _items(value)))


def _name(key: Any) -> str:
    name = _as_json(key)
    return name if isinstance(name, str) else _canonical(name)


def _canonical(document: Any) -> str:
    def number(text: str) -> Decimal:
        return Decimal(text).normalize(Context(prec=MAX_PREC))

    plain = simplejson.loads(simplejson.dumps(document), parse_int=number, parse_float=number)
    return simplejson.dumps(plain, sort_keys=True, separators=(",", ":"))
