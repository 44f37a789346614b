"""An attachment's content type, and its parameters."""

import mimetypes
import re

ANYTHING = "application/octet-stream"

_TOKEN = r"[A-Za-z0-9!#$%&'+.^_`|~-]+"
_PARAMETER = rf' *; *([A-Za-z0-9_-]+)=(?:({_TOKEN})|"([ !#-\[\]-~]*)")'
PATTERN = rf"^[A-Za-z0-9.+-]+/[A-Za-z0-9.+_-]+(?:{_PARAMETER})*$"

_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python knows these only from the system's tables, which a slim container lacks.
_COMMON = {
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".ics": "text/calendar",
    ".odp": "application/vnd.oasis.opendocument.presentation",
    ".ods": "application/vnd.oasis.opendocument.spreadsheet",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
}


def check(content_type: str) -> str:
    given = content_type.partition(";")[2]
    if not re.fullmatch(PATTERN, content_type) or "=?" in given or len(given) > 600:
        raise ValueError("must be a content type, as text/csv or text/calendar; method=REQUEST")
    return content_type


def parameters(content_type: str) -> dict[str, str]:
    found = re.findall(_PARAMETER, content_type)
    return {name.lower(): token or quoted for name, token, quoted in found}


def join(media_type: str, given: dict[str, str]) -> str:
    written = (f"{n}={v}" if re.fullmatch(_TOKEN, v) else f'{n}="{v}"' for n, v in given.items())
    return "; ".join([media_type, *written])


def guess(filename: str) -> str | None:
    suffix = "." + filename.rpartition(".")[2][:10]
    guessed, compression = mimetypes.guess_type(f"file{suffix}")
    return _COMMON.get(suffix.lower()) or (None if compression else guessed)


def extension(media_type: str) -> str:
    """With its dot. Empty if the type has none of its own."""
    common = next((suffix for suffix, known in _COMMON.items() if known == media_type), None)
    return "" if media_type == ANYTHING else common or mimetypes.guess_extension(media_type) or ""
