"""Errors as RFC 9457 problems."""

from http import HTTPStatus
from typing import Any

import orjson
from django.http import HttpResponse, HttpResponseBase
from ninja import Schema
from pydantic import ConfigDict

from ledger import errors
from ledger.intake.deduplication import repeat_limit

CONTENT_TYPE = "application/problem+json"

_STATUSES: tuple[tuple[type[errors.Refusal], int], ...] = (
    (errors.InvalidPayload, 422),
    (errors.KeyReused, 422),
    (errors.Invalid, 400),
    (errors.Forbidden, 403),
    (errors.NotFound, 404),
    (errors.Retired, 410),
    (errors.TooSlow, 408),
    (errors.TooLarge, 413),
    (errors.Busy, 503),
    (errors.Conflict, 409),
    (errors.RateLimited, 429),
)


class Problem(Schema):
    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    code: str
    detail: str


# For an operation's `openapi_extra`: ninja would call these plain JSON.
DOCUMENTED = {
    "responses": {
        "default": {
            "description": "A problem",
            "content": {CONTENT_TYPE: {"schema": Problem.model_json_schema()}},
        }
    }
}


def status_of(refusal: errors.Refusal) -> int:
    return next(status for kind, status in _STATUSES if isinstance(refusal, kind))


def status_of_code(code: str) -> int:
    kinds = (kind for listed, _ in _STATUSES for kind in (listed, *listed.__subclasses__()))
    return status_of(next(kind for kind in kinds if kind.code == code)(""))


def document(status: int, code: str, detail: str, **facts: Any) -> dict[str, Any]:
    title = HTTPStatus(status).phrase
    fields = {"type": "about:blank", "title": title, "status": status}
    return {**fields, "code": code, "detail": detail, **facts}


def respond(status: int, code: str, detail: str, **facts: Any) -> HttpResponse:
    body = orjson.dumps(document(status, code, detail, **facts), option=orjson.OPT_UTC_Z)
    return HttpResponse(body, status=status, content_type=CONTENT_TYPE)


def describe(refusal: errors.Refusal) -> dict[str, Any]:
    return document(status_of(refusal), refusal.code, refusal.message, **refusal.facts)


def of(refusal: errors.Refusal) -> HttpResponse:
    response = respond(status_of(refusal), refusal.code, refusal.message, **refusal.facts)
    if isinstance(refusal, errors.RateLimited):
        response["Retry-After"] = str(repeat_limit.RETRY_AFTER_SECONDS)
    if isinstance(refusal, errors.Busy):
        response["Retry-After"] = "2"
    return response


def ensure(response: HttpResponseBase) -> HttpResponseBase:
    """Django answers some requests itself, such as those for a path that does not exist."""
    if response.status_code < 400 or response.get("Content-Type") == CONTENT_TYPE:
        return response
    status = HTTPStatus(response.status_code)
    problem = respond(status, status.name.lower(), f"{status.description}.")
    if response.has_header("Allow"):
        problem["Allow"] = response["Allow"]
    return problem


def unauthenticated() -> HttpResponse:
    response = respond(401, "unauthenticated", "Send a live token as a Bearer token.")
    response["WWW-Authenticate"] = "Bearer"
    return response
