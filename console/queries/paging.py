"""Paging by position, so that a late page costs no more than the first and no row is skipped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import reduce
from typing import Any, Generic, TypeVar

import orjson
from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import Model, Q, QuerySet
from django.utils.dateparse import parse_datetime

from ledger.errors import Invalid

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next_cursor: str | None


def encode(position: list[Any]) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(position, default=str)).decode().rstrip("=")


def decode(cursor: str, length: int) -> list[Any]:
    try:
        position = orjson.loads(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        position = None
    if not isinstance(position, list) or len(position) != length or not all(map(_fits, position)):
        raise bad_cursor()
    return position


def _fits(part: object) -> bool:
    """Whether a column could have held it."""
    if not isinstance(part, str):
        return isinstance(part, int | float) and abs(part) < 2**63
    try:
        if moment := parse_datetime(part):
            moment.astimezone(UTC)
    except (ValueError, OverflowError):
        return False
    return "\x00" not in part


def bad_cursor() -> Invalid:
    return Invalid.about("cursor", "is not a cursor that this list gave out")


def page(rows: QuerySet[Row], order: list[str], cursor: str | None, limit: int) -> Page[Row]:
    """`order` names the sort's fields, all in one direction, and ends with a unique one."""
    fields = [name.lstrip("-") for name in order]
    if cursor:
        past = "lt" if order[0].startswith("-") else "gt"
        position = decode(cursor, len(fields))
        if any(
            isinstance(part, str) and "T" in part and not part.endswith("+00:00")
            for part in position
        ):
            raise bad_cursor()
        after = Q()
        for index, name in enumerate(fields):
            ties = dict(zip(fields[:index], position, strict=False))
            after |= Q(**ties, **{f"{name}__{past}": position[index]})
        try:
            rows = rows.filter(after, **{f"{fields[0]}__{past}e": position[0]})
        except (ValidationError, ValueError, TypeError, OverflowError, AttributeError):
            raise bad_cursor() from None
    try:
        items = list(rows.order_by(*order)[: limit + 1])
    except DataError:
        if cursor:
            raise bad_cursor() from None
        raise
    if len(items) <= limit:
        return Page(items, None)
    last = [reduce(getattr, name.split("__"), items[limit - 1]) for name in fields]
    return Page(items[:limit], encode(last))


def in_parts(
    parts: Sequence[tuple[QuerySet[Row], list[str]]], cursor: str | None, limit: int
) -> Page[Row]:
    """Several lists as one, each in its own order. So rows that lack a sort's field can follow."""
    first, _, within = cursor.partition(".") if cursor and "." in cursor else ("0", "", cursor)
    if first not in map(str, range(len(parts))):
        raise bad_cursor()
    items: list[Row] = []
    for index in range(int(first), len(parts)):
        rows, order = parts[index]
        if len(items) == limit:
            if rows.exists():
                return Page(items, f"{index}.")
            continue
        found = page(rows, order, within, limit - len(items))
        items, within = items + found.items, None
        if found.next_cursor:
            return Page(items, f"{index}.{found.next_cursor}")
    return Page(items, None)
