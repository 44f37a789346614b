"""A row's values, and what a person types, spelled so that one can be looked for in the other."""

import re
import unicodedata
from collections.abc import Iterable

LONGEST_LINE = 1000
# So that a row's trigrams always fit the megabyte that PostgreSQL allows them.
LONGEST = 30_000

_PHONE = re.compile(r"(?=(\D*\d){7})\+?[\d ().-]+")


def fold(text: str) -> str:
    """Here, because the embedded database knows the letter case of ASCII only."""
    folded = unicodedata.normalize("NFC", text.replace("\0", " ")).casefold()
    return " ".join(folded.split())[:LONGEST_LINE]


def labels(reference: str, recipients: Iterable[str], summary: str) -> str:
    listed = list(recipients)
    numbers = [bare for each in listed if (bare := digits(each)) not in each]
    return _lines(reference, summary, *listed, *numbers)


def digits(text: str) -> str:
    """A phone number without its separators and leading zeros. Empty for any other text."""
    return re.sub(r"\(0\)|\D", "", text).lstrip("0") if _PHONE.fullmatch(text.strip()) else ""


def content(message_id: str, addresses: Iterable[str], summary: str) -> str:
    return _lines(bracketed(message_id), summary, *addresses)


def bracketed(message_id: str) -> str:
    bare = message_id.strip().strip("<>")
    return bare and f"<{bare}>"


def _lines(*values: str) -> str:
    return "\n".join(map(fold, values))[:LONGEST]
