"""CSV, TSV and XLSX files as one table with a header."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import Any

from ledger.errors import Invalid, TooLarge
from ledger.formats import documents, texts
from reconciliation.files import columns

MAX_BYTES = 50 * 1024 * 1024
MAX_UNZIPPED_BYTES = 200 * 1024 * 1024
MAX_ROWS = 200_000
MAX_COLUMNS = 200
# In a workbook, with the empty cells that come before a row's last. Each of those costs a little.
MAX_CELLS = 200_000_000
EXCEL_ROWS = 1_048_576
# How far down a title and notes may push the header.
HEADER_WITHIN = 50

_SEPARATORS = ",;\t|"
_INVISIBLE = re.compile("[\u200b\ufeff]")

# A row with its line in the file.
Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    header: list[str]
    lines: list[Line]


def require_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLarge.about(
            "file", f"is larger than {MAX_BYTES >> 20} MiB. Export a shorter period."
        )


def read(raw: bytes) -> Table:
    require_size(len(raw))
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise Invalid.about("file", "is an old or locked Excel file. Save it as XLSX or CSV.")
    sheets = _workbook(raw) if raw.startswith(b"PK\x03\x04") else [_delimited(raw)]
    tables = [_with_header(lines) for lines in sheets if lines]
    if not any(table.lines for table in tables):
        raise Invalid.about("file", "has no rows")
    return max(tables, key=lambda table: (bool(table.lines), columns.header_score(table.header)))


def _delimited(raw: bytes) -> list[Line]:
    text = texts.decode(raw).rstrip("\x00\x1a")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        problem = f"is not CSV, TSV or XLSX, or is damaged: line {line} has a NUL character"
        raise Invalid.about("file", problem)
    # Excel's own way to name the separator.
    named = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)
    text = "\n" + text[named.end() :] if named else text
    separator = named[1] if named else max(_SEPARATORS, key=lambda s: _fit(text[:200_000], s))
    # One by one: StringIO would hold four bytes for each character.
    each_line = (found[0] for found in re.finditer(r".*\n|.+", text))
    reader = csv.reader(each_line, delimiter=separator, skipinitialspace=True)
    try:
        lines = _bounded((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise Invalid.about("file", f"line {reader.line_num} cannot be read: {error}") from None
    # A quote that is never closed swallows the rows after it without a word.
    if lines and (swallowed := lines[-1][1][-1]).count("\n") > 1 and text.count('"') % 2:
        line = lines[-1][0] - swallowed.count("\n")
        raise Invalid.about("file", f"a quote near line {line} is never closed")
    return lines


def _fit(sample: str, separator: str) -> tuple[int, int]:
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(islice(filter(None, reader), HEADER_WITHIN * 2))
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(map(columns.header_score, rows), default=0), max(widths.values(), default=0)


def _workbook(raw: bytes) -> list[list[Line]]:
    # Imported here, because every process would otherwise pay for it at start.
    import openpyxl

    try:
        if (
            sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist())
            > MAX_UNZIPPED_BYTES
        ):
            raise TooLarge.about("file", f"unpacks to more than {MAX_UNZIPPED_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
            sheets = book.worksheets[:20]
            return [_bounded(_sheet(sheet, MAX_CELLS // len(sheets))) for sheet in sheets]
    except (Invalid, TooLarge):
        raise
    except Exception:
        raise Invalid.about("file", "is not a readable XLSX workbook") from None


def _sheet(sheet: Any, cells_left: int) -> Iterator[Line]:
    # The size that a sheet states may be too small, or pad every row to its farthest cell.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells_left -= len(row)
        if cells_left < 0 or number > EXCEL_ROWS:
            raise TooLarge.about("file", "has too many empty cells. Save it as CSV.")
        if row.count(None) < len(row):
            # Past the last column, it matters only whether any cell has text.
            yield number, [_as_text(cell) for cell in (*row[:MAX_COLUMNS], *set(row[MAX_COLUMNS:]))]


# Equal cells then share their memory too.
@lru_cache(maxsize=4096)
def _clean(cell: str) -> str:
    return documents.storable(_INVISIBLE.sub("", cell)).strip()


def _as_text(cell: Any) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _bounded(rows: Iterable[Line]) -> list[Line]:
    lines = []
    for number, row in rows:
        cells = list(map(_clean, row))
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise TooLarge.about("file", f"line {number} has more than {MAX_COLUMNS} columns")
        if cells:
            lines.append((number, cells))
        if len(lines) > MAX_ROWS + HEADER_WITHIN:
            raise TooLarge.about("file", f"has more than {MAX_ROWS:,} rows")
    return lines


def _with_header(lines: list[Line]) -> Table:
    start = [cells for _, cells in lines[:HEADER_WITHIN]]
    width = max(len(cells) for _, cells in lines)
    # The row with most names that we know, and otherwise the first of the fullest.
    at = max(range(len(start)), key=lambda i: (columns.header_score(start[i]), len(start[i]), -i))
    if not columns.header_score(start[at]) and any(map(columns.INTENT_ID.search, start[at])):
        header, body = [], lines
    else:
        header, body = start[at], [line for line in lines[at + 1 :] if line[1] != start[at]]
    header = [name or f"Column {i + 1}" for i, name in enumerate([*header, *[""] * width][:width])]
    for _, cells in body:
        cells += [""] * (width - len(cells))
    return Table(header, body)
