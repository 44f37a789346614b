"""The API's routers, and the problem that each exception becomes."""

import pydantic
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError

from console.api import batches, bodies, claims, inbox, intents, oversight, problems, reconciling
from ledger import db
from ledger.errors import Invalid, Refusal, printable

api = NinjaAPI(
    title="Onceward",
    version="1",
    description="Errors are RFC 9457 problems with a stable `code`.",
    urls_namespace="api",
    # Swagger's page would load from a CDN.
    docs_url=None,
    parser=bodies.Parser(),
    renderer=bodies.Renderer(),
)
for module in (intents, claims, batches, reconciling, oversight, inbox):
    api.add_router("", module.router)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return problems.of(refusal)


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    return problems.unauthenticated()


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first = error.errors[0]
    place, *path = first["loc"]
    field = ".".join(map(str, path[1:] if place == "body" else path)) or place
    return problems.of(Invalid.about(printable(field), Invalid.words_for(first)))


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    # ninja wraps whatever the parser raises.
    if isinstance(error.__cause__, Refusal):
        return problems.of(error.__cause__)
    return problems.respond(error.status_code, Invalid.code, str(error))


def _database_unavailable(request: HttpRequest, error: object) -> HttpResponse:
    detail = "The database is not answering. It is safe to repeat a submission with the same key."
    response = problems.respond(503, "unavailable", detail)
    response["Retry-After"] = "2"
    return response


@api.exception_handler(pydantic.ValidationError)
def _unwritable(request: HttpRequest, error: pydantic.ValidationError) -> HttpResponse:
    # An answer reads related rows as it is written, and pydantic keeps only the error's text.
    names = tuple(unavailable.__name__ for unavailable in db.UNAVAILABLE)
    failed_reads = (each for each in error.errors() if each["type"] == "get_attribute_error")
    if any(each["ctx"]["error"].startswith(names) for each in failed_reads):
        return _database_unavailable(request, error)
    raise error


for unavailable in db.UNAVAILABLE:
    api.add_exception_handler(unavailable, _database_unavailable)
