"""What every route shares: who is asking, paging, and documented problems."""

from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from ninja.security import HttpBearer

from console import tokens
from console.api import bodies, problems
from ledger.access import roles
from ledger.actors import Actor


class Request(HttpRequest):
    auth: Actor


class AnyToken(HttpBearer):
    def __call__(self, request: HttpRequest) -> Actor | None:
        # ninja's own would parse every header to find this one.
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        return self.authenticate(request, token) if scheme.lower() == "bearer" else None

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        actor = tokens.actor_for(token.strip())
        if actor:
            self.admit(request, actor)
        return actor

    def admit(self, request: HttpRequest, actor: Actor) -> None:
        bodies.require_at_most(request, bodies.MAX_SMALL_BYTES)


class SubmitterToken(AnyToken):
    def admit(self, request: HttpRequest, actor: Actor) -> None:
        """These routes read their own bodies, under the larger limit."""


class PersonToken(AnyToken):
    def admit(self, request: HttpRequest, actor: Actor) -> None:
        roles.require_person(actor)
        super().admit(request, actor)


class Routes(Router):
    def add_api_operation(self, path: str, methods: list[str], view_func: Any, **o: Any) -> None:
        o["operation_id"] = o["url_name"] = view_func.__name__
        o["openapi_extra"] = {**problems.DOCUMENTED, **(o.get("openapi_extra") or {})}
        super().add_api_operation(path, methods, view_func, **o)


class Position(Schema):
    cursor: str | None = None
    limit: int = Field(100, ge=1, le=500)


Paging = Annotated[Position, Query(...)]
