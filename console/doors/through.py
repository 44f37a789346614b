"""`/through/{channel}/{path}`: a base URL for a provider's own SDK."""

from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote
from uuid import UUID

from django.http import HttpResponse
from pydantic import ValidationError

from console import tokens
from console.api import bodies, intents, problems, uploads
from console.api.routing import Request
from console.doors import through_addresses, through_answers, through_requests, through_tokens
from console.doors.through_requests import Asked
from console.queries import visible
from ledger import db
from ledger.actors import Actor
from ledger.errors import Forbidden, InvalidPayload, NotFound, Refusal
from ledger.intake import outcomes, submissions, waiting
from ledger.models import Channel
from ledger.providers.api import Api
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.transport import web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.stripe import Stripe
from ledger.sending import direct
from ledger.states import State

PREFIX = "/through/"
# In the WSGI environment: a function that says whether the caller has closed its connection.
HAS_HUNG_UP = "onceward.has_hung_up"


def receive(request: Request, name: str, path: str = "") -> HttpResponse:
    try:
        return _receive(request, name, path)
    except Refusal as refusal:
        return problems.of(refusal)
    except db.UNAVAILABLE:
        return _unavailable("Onceward's database is not answering.")


def _receive(request: Request, name: str, path: str) -> HttpResponse:
    asked = Asked(
        method=request.method or "",
        # The web server has undone the path's encoding.
        path=quote(f"/{path}", safe="/!$&'()+,=:@"),
        query=request.META.get("QUERY_STRING", ""),
        headers=request.headers,
        body=b"",
    )
    token, actor = _authenticate(asked)
    if not actor and 0 < (bodies.stated_length(request) or 0) <= bodies.MAX_SMALL_BYTES:
        asked = replace(asked, body=bodies.read(request, bodies.MAX_SMALL_BYTES, uploads.STRANGERS))
        token, actor = _authenticate(asked)
    if not actor:
        return _unauthenticated(asked)
    channel = visible.channel_to_submit_to(actor, name)
    if actor.person:
        # A person's reading of replies is a permission, and is logged row by row.
        raise Forbidden("Only a service's token can be used in place of an API key.")
    provider = channel.adapter
    if not isinstance(provider, Api | Stripe):
        raise NotFound.about("channel", f"'{name}' is not an api or stripe channel")
    asked = through_tokens.without(token, replace(asked, body=asked.body or bodies.read(request)))
    if isinstance(provider, Api):
        asked = replace(asked, path=provider.path_for(asked.method, asked.path))
    if asked.method == "GET":
        response = _pass_on(asked, channel, provider)
    else:
        response = _record(request, asked, channel, provider, actor)
    if isinstance(response, through_answers.Relayed):
        door = request.build_absolute_uri(f"{PREFIX}{channel.name}")
        with suppress(NotConfigured):
            base = provider.full_url() if isinstance(provider, Api) else provider.address()
            through_addresses.rewrite(response, base=base.rstrip("/"), door=door, path=asked.path)
    return response


def _authenticate(asked: Asked) -> tuple[str, Actor | None]:
    for token in through_tokens.candidates(asked):
        if actor := tokens.actor_for(token):
            return token, actor
    return "", None


def _record(
    request: Request, asked: Asked, channel: Channel, provider: Api | Stripe, actor: Actor
) -> HttpResponse:
    submission = _submission(request, channel, through_requests.payload(asked, provider))
    has_hung_up = request.META.get(HAS_HUNG_UP, lambda: False)
    answer = outcomes.submit(submission, actor=actor, commit=direct.commit, has_hung_up=has_hung_up)
    response = through_answers.of(*answer, provider)
    is_relayed = isinstance(response, through_answers.Relayed) and not has_hung_up()
    if is_relayed and answer[0]["state"] == State.UNKNOWN:
        outcomes.hand_refusal(UUID(answer[0]["id"]), actor)
    return response


def _submission(request: Request, channel: Channel, payload: object) -> submissions.Submission:
    """An SDK invents its Idempotency-Key. Onceward-Key is the caller's own."""
    is_own = "Onceward-Key" in request.headers
    header = "Onceward-Key" if is_own else "Idempotency-Key"
    name = {"by": "nothing" if is_own else "invented"}
    sent = submissions.read({"channel": channel.name, "payload": payload, "name": name})
    key = intents.key_of(request, header)
    return submissions.prepare(sent, channel=channel, key=key, key_field=header)


def _pass_on(asked: Asked, channel: Channel, provider: Api | Stripe) -> HttpResponse:
    if asked.body:
        raise InvalidPayload.about("body", "cannot be sent with GET")
    deadline = Deadline.after(channel.timeout.total_seconds())
    db.release()
    with waiting.slot(None, channel) as slot:
        if not slot:
            return _unavailable("Too many callers are waiting for this channel.")
        try:
            reply = provider.fetch(asked.path, asked.query, asked.headers, deadline)
            reply = reply.redacted(provider.redactions())
        except ValidationError as error:
            raise InvalidPayload.from_pydantic(error) from None
        except ValueError as error:
            raise InvalidPayload(str(error)) from None
        except NotConfigured as error:
            return _unavailable(str(error))
        except web.NoAnswer as silence:
            return problems.respond(502, "no_answer", f"The provider gave no answer: {silence}.")
    if reply.truncated:
        return problems.respond(502, "reply_incomplete", "The reply was too long or cut.")
    if reply.status > 599:
        return problems.respond(
            502, "bad_reply", f"The provider answered {reply.status}, which is no HTTP status."
        )
    return through_answers.Relayed(reply.status, reply.headers, reply.body)


def _unauthenticated(asked: Asked) -> HttpResponse:
    detail = "Send a live Onceward token in place of the API key."
    if through_tokens.is_signed(asked):
        detail = "This request is signed, which a door cannot pass on. Guard the call with `once`."
    response = problems.respond(401, "unauthenticated", detail)
    # Never Basic: a browser would remember it, and this path has no CSRF check.
    response["WWW-Authenticate"] = "Bearer"
    return response


def _unavailable(why: str) -> HttpResponse:
    response = problems.respond(503, "unavailable", f"{why} It is safe to repeat this request.")
    response["Retry-After"] = "2"
    return response
