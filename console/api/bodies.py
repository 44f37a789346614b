"""Reading request bodies within their limits, and writing answers."""

import io
import json
from typing import Any

import orjson
from django.http import HttpRequest
from ninja import parser, renderers

from console.api import uploads
from ledger import db
from ledger.errors import Invalid, MalformedJson, TooLarge
from ledger.formats import documents
from ledger.workers import semaphores

MAX_SMALL_BYTES = 64 * 1024
# A client that is cut off while it is still writing sees a reset instead of the refusal.
_READ_BEFORE_REFUSING = 4 * documents.MAX_BYTES
_UPLOAD = "onceward.upload"


def read(
    request: HttpRequest,
    limit: int = documents.MAX_BYTES,
    room: semaphores.MemorySemaphore = uploads.KNOWN,
) -> bytes:
    require_at_most(request, limit, room)
    return request.read()


def require_at_most(
    request: HttpRequest, limit: int, room: semaphores.MemorySemaphore = uploads.KNOWN
) -> None:
    """Every body comes in through here, once it is known who sends it and how much they may."""
    length = stated_length(request)
    if length != 0 and _UPLOAD not in request.META:
        stream = request.META["wsgi.input"]
        # A slow sender must not hold one of the pool's few connections.
        if not isinstance(stream, io.BytesIO):
            db.release()
        upload = request.META[_UPLOAD] = uploads.Upload(stream, length)
        if length is None or length <= limit:
            body = upload.read(limit, room)
            length = len(body)
            # Django would read a body with no stated length as empty.
            request.META["CONTENT_LENGTH"], request._stream = str(length), io.BytesIO(body)
            request.META.pop("HTTP_TRANSFER_ENCODING", None)
            if length > limit:
                upload.discard(4 * limit)
        elif length <= _READ_BEFORE_REFUSING:
            upload.discard(length)
    if length and length > limit:
        size = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"
        raise TooLarge.about("body", f"is larger than {size}")


def stated_length(request: HttpRequest) -> int | None:
    """None for a body in chunks that has not been read."""
    if "chunked" in request.META.get("HTTP_TRANSFER_ENCODING", "").lower():
        return None
    stated = str(request.META.get("CONTENT_LENGTH", ""))
    return int(stated) if stated.isdecimal() else 0


def release(request: HttpRequest) -> None:
    """When its request has been answered."""
    if upload := request.META.pop(_UPLOAD, None):
        request._stream = io.BytesIO()
        upload.close()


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
