"""What every request meets first."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import BadRequest, SuspiciousOperation
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.http.multipartparser import MultiPartParserError
from django.urls import resolve

from console.api import bodies, problems
from console.doors import through, through_answers
from console.pages.common import errors
from ledger import db
from ledger.errors import Invalid, Refusal, TooLarge
from ledger.workers import health, semaphores
from reconciliation.files import tables

Respond = Callable[[HttpRequest], HttpResponseBase]

_FORM_BYTES = 64 * 1024
# Returned as it came, so that a client can check that an answer is to its request.
_REQUEST_ID = re.compile("[!-~]{1,128}")
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "font-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class RequestChecks:
    """Answers /healthz, refuses what no view should see, and sets the common headers."""

    def __init__(self, get_response: Respond) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        # Before the host and TLS checks, because a load balancer asks by IP address.
        if request.path == "/healthz":
            return _health()
        try:
            return self._answer(request)
        finally:
            bodies.release(request)

    def _answer(self, request: HttpRequest) -> HttpResponseBase:
        is_door = request.path_info.startswith(through.PREFIX)
        is_api = is_door or request.path.startswith(("/api/", "/events/", "/metrics"))
        response: HttpResponseBase
        request_id = ""
        try:
            request_id = _request_id(request)
            _check_address_and_charset(request)
            if not is_api:
                _read_form(request)
        except TooLarge as refusal:
            response = self._back_to_its_form(request, refusal)
        except Refusal as refusal:
            response = problems.of(refusal) if is_api else errors.refused(request, refusal)
        except db.UNAVAILABLE:
            response = errors.database_unavailable()
        else:
            response = self.get_response(request)
        if is_api:
            sdk = request.META.get("HTTP_USER_AGENT", "")
            response = (
                through_answers.finish(response, sdk) if is_door else problems.ensure(response)
            )
            if request_id:
                response["Onceward-Request-Id"] = request_id
            if isinstance(response, HttpResponse):
                response["Content-Length"] = len(response.content)
            return response
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    def _back_to_its_form(self, request: HttpRequest, refusal: TooLarge) -> HttpResponseBase:
        """The upload is not read, so its page is drawn as if it had been asked for."""
        if request.content_type == "multipart/form-data":
            request.method, request.META["onceward.too_large"] = "GET", True
            if (form := self.get_response(request)).status_code == 200:
                form.status_code = 413
                return form
            if form.status_code == 302:
                # To the sign-in page, because the session has ended.
                return form
        return errors.refused(request, refusal)


class ApiShortcut:
    """Sends the API and `/through/` to their views, past sessions, CSRF and static files.

    Those would cost single submissions a tenth of their rate.
    """

    def __init__(self, get_response: Respond) -> None:
        self.get_response = get_response
        self.get_api_response: Any = convert_exception_to_response(_call_view)

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        is_api = request.path_info.startswith(("/api/", through.PREFIX))
        respond: Respond = self.get_api_response if is_api else self.get_response
        return respond(request)


# Callers ask for the same few paths again and again.
# Resolving each path afresh costs single submissions 7%.
_resolve = lru_cache(maxsize=256)(resolve)


def _call_view(request: HttpRequest) -> HttpResponseBase:
    # For its refusal of a host that is not allowed.
    request.get_host()
    match = request.resolver_match = _resolve(request.path_info)
    response: HttpResponseBase = match.func(request, *match.args, **match.kwargs)
    return response


def _request_id(request: HttpRequest) -> str:
    given: str = request.META.get("HTTP_ONCEWARD_REQUEST_ID", "")
    if given and not _REQUEST_ID.fullmatch(given):
        raise Invalid.about("Onceward-Request-Id", "must be up to 128 visible ASCII characters")
    return given


def _check_address_and_charset(request: HttpRequest) -> None:
    if "onceward.bad_charset" in request.META:
        raise Invalid.about("Content-Type", "is malformed, or names a charset that cannot be read")
    if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
        raise Invalid.about("address", "contains a NUL character")


def _read_form(request: HttpRequest) -> None:
    """Before Django stores an upload in order to look for its CSRF token."""
    # A cookie can spell NUL as an escape. PostgreSQL cannot look for it, and none of ours has one.
    request.COOKIES = {
        name: value for name, value in request.COOKIES.items() if "\x00" not in value
    }
    length, limit = bodies.stated_length(request), semaphores.SMALL_PAYLOAD_BYTES
    if length is None or length > limit:
        session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
        if SESSION_KEY in session:
            limit = tables.MAX_BYTES + _FORM_BYTES
    bodies.require_at_most(request, limit)
    try:
        _ = request.POST
    except (
        BadRequest,
        SuspiciousOperation,
        MultiPartParserError,
        TypeError,
        LookupError,
        ValueError,
    ):
        # The last three are the standard library's, for a part's malformed header.
        raise Invalid.about("form", "is malformed, or has too many or too large fields") from None


def _health() -> HttpResponse:
    if why := health.fault():
        return HttpResponse(f"database unavailable: {why}\n", status=503, content_type="text/plain")
    return HttpResponse("ok\n", content_type="text/plain")
