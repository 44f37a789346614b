"""Reading a provider's JSON, whose shape cannot be relied on."""

import json
from datetime import UTC, datetime
from typing import Any

from ledger.formats import documents


def load(body: bytes, **options: Any) -> Any:
    """Raises ValueError unless it is JSON of a size that can be read."""
    if documents.has_too_many_values(body):
        raise ValueError(f"has more than {documents.MAX_VALUES:,} values")
    try:
        return json.loads(body.decode("utf-8-sig"), **options)
    except (ValueError, ArithmeticError, RecursionError):
        raise ValueError("is not JSON") from None


def dig(document: object, *path: str | int) -> Any:
    """A nested value in a provider's JSON, or None wherever its shape is not as documented."""
    for step in path:
        try:
            document = document[step]  # type: ignore[index]
        except (KeyError, IndexError, TypeError):
            return None
    return document


def text(document: object, *path: str | int) -> str:
    value = dig(document, *path)
    return str(value) if type(value) in (str, int) else ""


def moment(value: object) -> datetime | None:
    """A time given as seconds since 1970, or in ISO 8601."""
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        parsed = datetime.fromisoformat(str(value))
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
