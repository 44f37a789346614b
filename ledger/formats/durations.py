"""Durations as people write them (`500ms`, `5m`, `30d`) and read them (`5 minutes`)."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

_UNITS = {
    "d": ("day", timedelta(days=1)),
    "h": ("hour", timedelta(hours=1)),
    "m": ("minute", timedelta(minutes=1)),
    "s": ("second", timedelta(seconds=1)),
    "ms": ("millisecond", timedelta(milliseconds=1)),
}
YEAR = timedelta(days=365)
# These are read, and written back as days.
_SIZES = {unit: size for unit, (_, size) in _UNITS.items()} | {"mo": timedelta(days=30), "y": YEAR}
LONGEST = timedelta(days=36_500)


def parse(text: object) -> timedelta:
    if isinstance(text, timedelta):
        return text
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?(ms|s|m|h|d|mo|y)", str(text).strip())
    if not found:
        raise ValueError("must be a number with a unit, such as 500ms, 10s, 5m, 4h or 30d")
    if float(found[1]) > LONGEST / _SIZES[found[2]]:
        raise ValueError(f"must be at most {spell(LONGEST)}")
    return float(found[1]) * _SIZES[found[2]]


def _largest_exact_unit(duration: timedelta) -> tuple[int, str]:
    for unit, (_, size) in _UNITS.items():
        if duration >= size and not duration % size:
            return duration // size, unit
    return (duration // _UNITS["ms"][1], "ms") if duration else (0, "s")


def number_and_unit(duration: timedelta) -> tuple[int, str]:
    if duration and not duration % YEAR:
        return duration // YEAR, "y"
    return _largest_exact_unit(duration)


def spell(duration: timedelta) -> str:
    count, unit = _largest_exact_unit(duration)
    return f"{count}{unit}"


def in_words(duration: timedelta) -> str:
    count, unit = (24, "h") if duration == timedelta(days=1) else _largest_exact_unit(duration)
    return f"{count} {_UNITS[unit][0]}{'' if count == 1 else 's'}"


Duration = Annotated[timedelta, BeforeValidator(parse), PlainSerializer(spell)]
