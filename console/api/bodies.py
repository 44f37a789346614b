"""Reading request bodies within their limits, and writing answers."""

import json
from typing import Any

import orjson
from django.http import HttpRequest
from ninja import parser, renderers

from ledger import db
from ledger.errors import Invalid, MalformedJson, TooLarge
from ledger.formats import documents

MAX_SMALL_BYTES = 64 * 1024
# A client that is cut off while it is still writing sees a reset instead of the refusal.
_READ_BEFORE_REFUSING = 4 * documents.MAX_BYTES


def read(request: HttpRequest, limit: int = documents.MAX_BYTES) -> bytes:
    require_at_most(request, limit)
    try:
        return request.read()
    except OSError:
        raise Invalid.about("body", "ended before its stated length") from None


def require_at_most(request: HttpRequest, limit: int) -> None:
    # A slow sender must not hold one of the pool's few connections.
    stated = request.META.get("CONTENT_LENGTH") or "0"
    if length := int(stated) if stated.isdigit() else 0:
        db.release()
    if length > limit:
        if length <= _READ_BEFORE_REFUSING:
            while request.read(1 << 20):
                pass
        size = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"
        raise TooLarge(f"body: is larger than {size}", field="body")


class Parser(parser.Parser):
    """For the small bodies that people send. Submissions keep their digits, so are read apart."""

    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        try:
            document = json.loads(request.body)
        except (ValueError, RecursionError):
            raise MalformedJson.about("body", "is not JSON") from None
        if not isinstance(document, dict):
            raise Invalid.about("body", "must be a JSON object")
        for name, value in document.items():
            documents.check_text(name, name)
            documents.check(value, name)
        return document


class Renderer(renderers.BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return orjson.dumps(data, option=orjson.OPT_UTC_Z)
