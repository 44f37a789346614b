"""A column of times, in whatever spelling. An order that the file does not settle is asked for."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo

from dateutil import parser

from ledger.errors import Invalid, printable

ORDERS = {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"}

_NUMERIC = re.compile(r"(?<!\d)(\d{1,4}) ?([./-]) ?(\d{1,2}) ?\2 ?(\d{1,4})(?![\d:])")
_LIKE_A_DATE = re.compile(
    r"(\w+\.?,? )?(\d{1,4} ?([./-]) ?\d{1,2} ?\3 ?\d{2,4}(?![\d.-]\d)"
    r"|\d{1,2}\.?[ -][^\W\d]{3,}\.?[ -]\d{2,4}|[^\W\d]{3,}\.? \d{1,2},? \d{4})"
)
_ISO = re.compile(r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|[+-]\d\d(:?\d\d)?)?")
_EXCEL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_NO_DATE = (datetime(1901, 1, 1), datetime(1902, 2, 2))  # noqa: DTZ001


class AmbiguousDate(Invalid):
    pass


def read(cells: Sequence[tuple[int, str]], order: str, zone: tzinfo) -> list[datetime | None]:
    """One time for each (line, text). None where the text is not a time."""
    order = order or _only_order(cells)
    known = {text: _moment(text, order, zone) for text in {text for _, text in cells}}
    return [known[text] for _, text in cells]


def fills(cells: Sequence[str]) -> bool:
    """Whether most of a column's cells look like dates, readable or not."""
    texts = [cell for cell in cells if cell]
    return sum(bool(_LIKE_A_DATE.match(text)) for text in texts) > len(texts) / 2


def _readings(text: str) -> dict[str, date]:
    readings = {}
    if found := _NUMERIC.search(text):
        for order in ORDERS:
            parts = dict(zip(order, found.group(1, 3, 4), strict=True))
            year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
            try:
                if year >= 1970 and len(parts["d"]) <= 2 and len(parts["m"]) <= 2:
                    readings[order] = date(year, int(parts["m"]), int(parts["d"]))
            except ValueError:
                continue
    return readings


def _only_order(cells: Sequence[tuple[int, str]]) -> str:
    dated = [(line, text, _readings(text)) for line, text in cells if not re.match(r"\d{4}", text)]
    dated = [entry for entry in dated if entry[2]]
    possible = [order for order in ORDERS if all(order in readings for *_, readings in dated)]
    for line, text, readings in dated:
        if len({readings[order] for order in possible or readings}) > 1 or not possible:
            raise AmbiguousDate.about(
                "date_order",
                f"line {line} has '{printable(text, 40)}', and the file does not show which part "
                "is the day. Say which order it uses: dmy, mdy or ymd.",
            )
    return possible[0]


def _moment(text: str, order: str, zone: tzinfo) -> datetime | None:
    try:
        if re.fullmatch(r"\d{10}(\d{3})?(\.\d+)?", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            moment = _EXCEL_EPOCH + timedelta(days=float(text.replace(",", ".")))
        else:
            moment = _spelled(text, order)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, ArithmeticError, KeyError, Warning):
        return None


def _spelled(text: str, order: str) -> datetime:
    # Most files have this spelling, which the standard library reads fifty times as fast.
    if _ISO.fullmatch(text):
        return datetime.fromisoformat(text.replace(" UTC", "Z"))
    if found := _NUMERIC.search(text):
        day = _readings(text)["ymd" if len(found[1]) == 4 else order]
        text = f"{day.isoformat()} {text[found.end() :].lstrip('T., ')}"
    # dateutil reads "GMT+1" backwards, as POSIX does. People do not.
    text = re.sub(r"\b(?:GMT|UTC)(?=[+-]\d)", "", text)
    with warnings.catch_warnings(action="error"):
        first, second = (parser.parse(text, default=filler) for filler in _NO_DATE)
    if first != second:
        raise ValueError("Part of the date is missing.")
    return first
