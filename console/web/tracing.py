"""Noting a request's `traceparent`, for the rows that it records."""

from django.http import HttpRequest, HttpResponseBase

from console.web.middleware import Respond
from ledger import tracing


def middleware(get_response: Respond) -> Respond:
    def respond(request: HttpRequest) -> HttpResponseBase:
        with tracing.called_with(request.META.get("HTTP_TRACEPARENT", "")):
            return get_response(request)

    return respond
