"""A column of amounts. A decimal mark that the file does not settle is asked for."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from ledger.errors import Invalid, printable

MARKS = {".": "A point, as in 1,234.50", ",": "A comma, as in 1.234,50"}

_AMOUNT = re.compile(r"(\D{0,6}?)(\d(?:[\d.,'\u2019\s]{0,30}\d)?)(\D{0,6})")
_SYMBOLS = {"£": "GBP", "€": "EUR"}


def read(cells: Sequence[tuple[int, str]], mark: str) -> list[Decimal | None]:
    """One amount for each (line, text). None where the text is not an amount."""
    found = {text: _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text)) for _, text in cells}
    own = {text: _own_mark(parts[2]) for text, parts in found.items() if parts}
    shown = set(filter(None, own.values()))
    mark = mark or (shown.pop() if len(shown) == 1 else "")
    for line, text in () if mark else cells:
        if own.get(text, "") is None:
            raise Invalid.about(
                "decimal_mark",
                f"line {line} has '{printable(text, 40)}', and the file does not show whether "
                "that is thousands or a fraction. Say which decimal mark it uses.",
            )
    known = {text: _value(parts, own[text] or mark) for text, parts in found.items() if parts}
    return [known.get(text) for _, text in cells]


def currency_in(text: str) -> str:
    """A dollar sign names none, since many currencies have it."""
    named = re.search(r"(?<![A-Za-z])[A-Za-z]{3}(?![A-Za-z])|[£€]", text)
    return _SYMBOLS.get(named[0], named[0].upper()) if named else ""


def _own_mark(number: str) -> str | None:
    """Empty if it has no mark, and None if its one mark could be either."""
    marks = re.findall(r"[.,]", number)
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number):
        return None
    return str(marks[-1]) if marks else ""


def _value(parts: re.Match[str], mark: str) -> Decimal | None:
    whole, _, fraction = parts[2].partition(mark or ".")
    whole = re.sub(r"\D", "", whole)
    if (
        len(whole) > 18
        or not (fraction.isdecimal() or not fraction)
        or parts[1].endswith((".", ","))
    ):
        return None
    # A spreadsheet may hold 18.499999999999996.
    value = Decimal(f"{whole}.{fraction or 0}").quantize(Decimal("1e-6")).normalize()
    return -value if re.search(r"[-\u2212(]", parts[1] + parts[3]) else value
