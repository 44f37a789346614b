"""A row's values, and what a person types, spelled so that one can be looked for in the other."""

import unicodedata
from collections.abc import Iterable

LONGEST_LINE = 1000
# So that a row's trigrams always fit the megabyte that PostgreSQL allows them.
LONGEST = 30_000


def fold(text: str) -> str:
    """Here, because the embedded database knows the letter case of ASCII only."""
    folded = unicodedata.normalize("NFC", text.replace("\0", " ")).casefold()
    return " ".join(folded.split())[:LONGEST_LINE]


def labels(reference: str, recipients: Iterable[str], summary: str) -> str:
    return _lines(reference, summary, *recipients)


def content(message_id: str, addresses: Iterable[str], summary: str) -> str:
    return _lines(bracketed(message_id), summary, *addresses)


def bracketed(message_id: str) -> str:
    bare = message_id.strip().strip("<>")
    return bare and f"<{bare}>"


def _lines(*values: str) -> str:
    return "\n".join(map(fold, values))[:LONGEST]
