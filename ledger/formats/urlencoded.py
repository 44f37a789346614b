"""URL-encoded forms, within limits. Each function raises ValueError, naming the cause."""

from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl

from ledger.formats import documents

MAX_FIELDS = 10_000
# Python holds some 200 bytes for each escape while it decodes them.
MAX_ESCAPES = 500_000
MAX_NAME = 1000


def pairs(form: bytes, *, strict: bool) -> list[tuple[str, str]]:
    if form.count(b"%") > MAX_ESCAPES:
        raise ValueError(f"must be a form with at most {MAX_ESCAPES:,} percent-escapes")
    try:
        return parse_qsl(
            form.decode(),
            keep_blank_values=True,
            strict_parsing=strict,
            errors="strict",
            max_num_fields=MAX_FIELDS,
        )
    except ValueError:
        raise ValueError(f"must be a form in UTF-8 with at most {MAX_FIELDS} fields") from None


def inner_name(outer: str, key: object) -> str:
    """`a[b]`."""
    if len(name := f"{outer}[{key}]" if outer else str(key)) > MAX_NAME:
        raise ValueError(f"has a name of more than {MAX_NAME:,} characters, as a form")
    return name


def within(
    fields: Iterable[tuple[str, str]], most: int = documents.MAX_BYTES
) -> Iterator[tuple[str, str]]:
    """A form repeats a name for each value under it, so it can be far longer than its JSON."""
    length = 0
    for name, value in fields:
        if (length := length + len(name) + len(value)) > most:
            raise ValueError(f"must have at most {most} characters once encoded")
        yield name, value
