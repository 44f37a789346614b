"""Any list as a CSV file, streamed, with cells that a spreadsheet will not run."""

import csv
import gc
import io
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, TypeVar

from django.http import HttpRequest, StreamingHttpResponse

from console.queries import paging
from console.templatetags.onceward import in_zone
from ledger import db

Item = TypeVar("Item")
Columns = Mapping[str, Callable[[Item], Any]]

PAGE_SIZE = 500
_STARTS_A_FORMULA = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def is_wanted(request: HttpRequest) -> bool:
    return request.GET.get("format") == "csv"


def respond(
    name: str, columns: Columns[Item], fetch: Callable[[str | None, int], paging.Page[Item]]
) -> StreamingHttpResponse:
    def chunks() -> Iterator[str]:
        # The mark tells Excel that the file is UTF-8.
        yield "\ufeff" + _lines([list(columns)])
        cursor = None
        while True:
            page = fetch(cursor, PAGE_SIZE)
            text = _lines([[read(item) for read in columns.values()] for item in page.items])
            db.release()
            # Rows and their relations refer to each other, so counting references frees none.
            gc.collect()
            yield text
            if not (cursor := page.next_cursor):
                return

    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingHttpResponse(
        chunks(), content_type="text/csv; charset=utf-8", headers=disposition
    )


def _lines(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([map(_cell, row) for row in rows])
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return in_zone(value, seconds=True)
    text = "" if value is None else str(value)
    # A spreadsheet would also drop leading zeros, and round a long number.
    is_fragile = isinstance(value, str) and text.isdecimal() and (len(text) > 11 or text[0] == "0")
    is_formula = text.startswith(_STARTS_A_FORMULA) or text.lstrip().startswith(_STARTS_A_FORMULA)
    return f"'{text}" if is_formula or is_fragile else text
