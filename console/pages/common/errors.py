"""Error pages. They say what happened and what to do."""

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from console.api.problems import status_of
from ledger.errors import Refusal

_TITLES = {
    403: "You cannot do that",
    404: "Not found",
    408: "That took too long to arrive",
    409: "That cannot be done now",
    413: "That is too large",
    503: "Onceward is busy",
}


def _page(
    status: int, title: str, message: str, request: HttpRequest | None = None
) -> HttpResponse:
    request = request if hasattr(request, "user") else None
    html = render_to_string("error.html", {"title": title, "message": message}, request)
    return HttpResponse(html, status=status)


def refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    status = status_of(refusal)
    return _page(status, _TITLES.get(status, "That request is not valid"), refusal.message, request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "It was too large, malformed, or sent to a host name other than ONCEWARD_URL."
    return _page(400, "That request is not valid", message)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(404, "Not found", "There is no page at this address.", request)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "Nothing was changed. Go back, copy anything you typed, and reload the page."
    return _page(403, "That form has expired", message)


def server_error(request: HttpRequest) -> HttpResponse:
    message = "Onceward could not finish this request. Check the row before you try again."
    return _page(500, "Something went wrong", message)


def database_unavailable() -> HttpResponse:
    message = "Nothing that was recorded is lost. Reload in a moment."
    return _page(503, "The database is not answering", message)
