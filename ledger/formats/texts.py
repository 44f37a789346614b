"""Text files as editors and spreadsheets really save them."""

import io

import chardet

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(raw: bytes) -> str:
    """Lines end in LF. The whole file is looked at, since its only accent may be near the end."""
    found = chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)
    return io.TextIOWrapper(io.BytesIO(raw), found["encoding"], errors="replace").read()
