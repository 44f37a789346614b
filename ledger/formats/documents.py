"""Reading and writing callers' JSON without changing a digit of it."""

import json
import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from functools import partial
from typing import Any, NoReturn

import orjson

from ledger.errors import Invalid, MalformedJson, TooLarge, printable

MAX_BYTES = 25 * 1024 * 1024
MAX_DEPTH = 64
# Each takes up to a few hundred bytes of memory once it is read, though it may be written in two.
MAX_VALUES = 500_000
# In one object. Validation holds a kilobyte for each name that it does not know.
MAX_NAMES = 100_000

# PostgreSQL can store neither, and no provider could be sent a lone surrogate as UTF-8.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Every value but the outermost follows a comma, or the bracket that opens its list or object.
# Before Python 3.11.5 a possessive group keeps what its last, failed alternative consumed, so the
# last is `(?!)`, which consumes nothing.
_TO_NEXT_VALUE = rb'(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+"|[\[{]\s*+[\]}]|(?!))*+[,\[{]'
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def most_values(raw: bytes) -> int:
    """A quick upper bound, which counts the punctuation inside strings too."""
    return 1 + sum(map(raw.count, (b",", b"[", b"{")))


def has_too_many_values(raw: bytes, most: int = MAX_VALUES) -> bool:
    """Without building any of them."""
    return most_values(raw) > most and bool(
        re.match(b"(?s)(?:%b){%d}+" % (_TO_NEXT_VALUE, most), raw)
    )


def parse(raw: bytes) -> Any:
    """JSON as it arrives from a caller."""
    if has_too_many_values(raw):
        raise TooLarge.about("body", f"has more than {MAX_VALUES:,} JSON values")
    return load(raw, MAX_NAMES)


def load(raw: bytes, most_names: int = MAX_BYTES) -> Any:
    """Numbers come back as opaque fragments that `dump` writes as they were spelled."""
    try:
        return json.loads(
            raw.decode("utf-8-sig"),
            parse_int=orjson.Fragment,
            parse_float=orjson.Fragment,
            parse_constant=_refuse_constant,
            object_pairs_hook=partial(_object, most_names),
        )
    except UnicodeDecodeError as error:
        raise MalformedJson.about("body", f"is not UTF-8 at byte {error.start}") from None
    except json.JSONDecodeError as error:
        raise MalformedJson.about("body", f"is not JSON: {error}") from None
    except RecursionError:
        raise Invalid.about("body", f"is nested deeper than {MAX_DEPTH}") from None


def dump(value: Any, *, canonical: bool = False) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if canonical else 0)


def by_value(value: Any) -> str:
    """JSON that neither the order of names nor the spelling of a number changes.

    Stored keys are hashes of it, so it never changes.
    """
    if isinstance(value, dict):
        fields = (f"{json.dumps(name)}:{by_value(value[name])}" for name in sorted(value))
        return f"{{{','.join(fields)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(by_value, value))}]"
    if isinstance(value, str | bool | None):
        return json.dumps(value)
    text = dump(value).decode()
    try:
        return str(Decimal(text).normalize(_EXACT))
    except InvalidOperation:
        return text


def with_plain_numbers(value: Any) -> Any:
    """10.0 and 1e1 become 10."""
    if isinstance(value, dict):
        return {name: with_plain_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(with_plain_numbers, value))
    if isinstance(value, str | bool | None):
        return value
    text = by_value(value)
    is_short = re.fullmatch(r"[^E]*(E[+-]\d\d?)?", text, re.IGNORECASE)
    return orjson.Fragment(f"{Decimal(text):f}" if is_short else text)


def steps(pointer: str) -> list[str]:
    """Of a JSON Pointer."""
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def at(value: Any, pointer: str) -> Any:
    """None if there is nothing there."""
    for name in steps(pointer):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(name) if isinstance(value, dict) else None
    return value


def without(value: Any, pointer: str) -> Any:
    """A copy that lacks one field of an object."""
    _, first, *rest = pointer.split("/", 2)
    [name] = steps(f"/{first}")
    if not isinstance(value, dict) or name not in value:
        return value
    others = {other: item for other, item in value.items() if other != name}
    return {**others, name: without(value[name], f"/{rest[0]}")} if rest else others


def check(value: Any, field: str, depth: int = 1) -> None:
    """Refuse what cannot be stored or sent, naming the field that holds it."""
    if isinstance(value, str):
        check_text(value, field)
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise Invalid.about(printable(field, 60), f"is nested deeper than {MAX_DEPTH}")
        if isinstance(value, dict):
            for name, item in value.items():
                path = f"{field}.{name[:60]}"
                check_text(name, path)
                check(item, path, depth + 1)
        else:
            for index, item in enumerate(value):
                if isinstance(item, str | dict | list):
                    check(item, f"{field}[{index}]", depth + 1)


def check_text(text: str, field: str) -> None:
    if found := _UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
        raise Invalid.about(printable(field), f"contains {what}")


def storable(text: str) -> str:
    """For text that must be kept whatever it holds, such as a provider's reply."""
    return _UNSTORABLE.sub("\ufffd", text)


def _refuse_constant(name: str) -> NoReturn:
    raise MalformedJson.about("body", f"is not JSON: {name} is not a JSON number")


def _object(most_names: int, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > most_names:
        raise TooLarge.about("body", f"has more than {most_names:,} names in one object")
    # With two amounts in one object, the caller and the provider might each read a different one.
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise MalformedJson.about(printable(name), "appears twice in one object")
        fields[name] = value
    return fields
