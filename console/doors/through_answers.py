"""A receipt as the answer that an SDK expects, and our own errors in a shape that it can read."""

import base64
import re
from collections.abc import Mapping
from typing import Any
from uuid import UUID

import orjson
from django.http import HttpResponse, HttpResponseBase

from console.api import problems
from ledger.intake.receipts import Receipt
from ledger.models import Attempt
from ledger.providers.api import Api
from ledger.providers.kit.generic_http import reported_errors
from ledger.providers.kit.provider import Provider
from ledger.providers.kit.transport import web
from ledger.providers.kit.verdict import Outcome, Stage
from ledger.sending import calls
from ledger.states import Awaits, State

_JSON = {"content-type": "application/json"}
_PASSING = ("outcome_pending", "no_answer")
_SLACKS = re.compile(r"@slack[:/]|slackclient/|Java-Slack-SDK")
_GITHUBS = re.compile(r"PyGithub|octokit", re.IGNORECASE)


class Relayed(HttpResponse):
    """The provider's own answer, which nothing may reword."""

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        super().__init__(body, status=status)
        del self["Content-Type"]
        for name, value in headers.items():
            # Whether this is a repeat is the ledger's to say.
            if name != "idempotent-replayed" and value.isascii():
                self[name] = value


def of(receipt: Receipt, is_repeat: bool, provider: Provider) -> HttpResponse:
    response = _doubtful_success(receipt, provider) or _answer(receipt, provider)
    response["Onceward-Intent-Id"] = receipt["id"]
    response["Onceward-State"] = receipt["state"]
    if is_repeat:
        response["Idempotent-Replayed"] = "true"
    return response


def _doubtful_success(receipt: Receipt, provider: Provider) -> Relayed | None:
    """A 2xx that says no. The row is in doubt, but the SDK knows how to read its own errors."""
    if receipt["state"] != State.UNKNOWN or not isinstance(provider, Api):
        return None
    # With two attempts in doubt, the error of one would hide that the other may have worked.
    attempts = Attempt.objects.filter(intent=UUID(receipt["id"]))
    match list(attempts.exclude(outcome=Outcome.REFUSED)[:2]):
        case [Attempt(outcome=Outcome.UNKNOWN, stage=Stage.ANSWERED, status=int(status)) as only]:
            reply = web.Response(status, {}, only.reply.encode())
        case _:
            return None
    # An attempt keeps only text, with a character of four bytes left out if the limit splits it.
    is_whole = len(reply.body) < calls.MAX_REPLY_BYTES - 3 and "\ufffd" not in only.reply
    if not (reply.is_success and is_whole and not only.intent.erased_at):
        return None
    if provider.has_tests and not reported_errors.find(reply):
        return None
    kinds = {"{": "application/json", "[": "application/json", "<": "text/xml"}
    kind = kinds.get(only.reply.lstrip()[:1], "text/plain")
    return Relayed(status, {"content-type": f"{kind}; charset=utf-8"}, reply.body)


def _answer(receipt: Receipt, provider: Provider) -> HttpResponse:
    state, result = receipt["state"], receipt["result"] or {}
    is_in_doubt = receipt["next_action"] == "do_not_resend"

    def problem(status: int, code: str, words: str, **facts: Any) -> HttpResponse:
        detail = f"Onceward intent {receipt['id']} {words}"
        return problems.respond(status, code, detail, intent=receipt["id"], state=state, **facts)

    if state == State.CLOSED and is_in_doubt:
        return problem(410, "closed_in_doubt", "was closed. The provider may have acted on it.")
    if state == State.CLOSED:
        return problem(410, "closed", "was closed, and the provider did not act on it.")
    if is_in_doubt:
        words = "may have been carried out. The same request gets the outcome once that is known."
        return problem(504, "outcome_unknown", words, is_looked_up=provider.has_look_up)
    if wait := receipt.get("awaits_approval"):
        why = Awaits(wait["why"]).label
        words = f"waits for a person. {why}. The same request gets the outcome once there is one."
        return problem(504, "awaiting_approval", words, awaits_approval=wait)
    if state in (State.QUEUED, State.IN_FLIGHT):
        words = "is recorded and has no outcome yet. The same request gets it once there is one."
        return problem(504, "outcome_pending", words)
    if state == State.FAILED and not result.get("status"):
        words = f"failed, and the provider did not act on it. {result.get('error', '')}"
        return problem(424, "not_accepted", words.strip())
    outcome = "was carried out" if state == State.ACCEPTED else "was refused by the provider"
    if result.get("erased"):
        return problem(410, "reply_erased", f"{outcome}, and its reply has been erased.")
    if result.get("truncated"):
        return problem(502, "reply_incomplete", f"{outcome}, but its reply was too long or cut.")
    return _reply(result)


def _reply(result: dict[str, Any]) -> Relayed:
    body = base64.b64decode(result.get("reply_base64", "")) or result["reply"].encode()
    if result["status"]:
        return Relayed(result["status"], result.get("headers", {}), body)
    # A look-up, an event or a person settled it, so there was no reply to take a status from.
    return Relayed(200, _JSON, body or orjson.dumps({"id": result["id"]}))


def _discourage_retries(response: HttpResponse, problem: dict[str, Any], sdk: str) -> None:
    """In each way that some SDK understands."""
    response["Stripe-Should-Retry"] = response["X-Should-Retry"] = "false"
    if _SLACKS.search(sdk):
        # They retry any status but 200 for half an hour, and raise an error for this.
        response.status_code, response["Content-Type"] = 200, "application/json"
        response.content = orjson.dumps(
            {**problem, "ok": False, "error": f"onceward_{problem['code']}"}
        )
    elif _GITHUBS.search(sdk):
        # They retry any 5xx, and Octokit reads no other type.
        response["Content-Type"] = "application/json"
        response.status_code = 422 if response.status_code >= 500 else response.status_code


def finish(response: HttpResponseBase, user_agent: str) -> HttpResponseBase:
    """For every answer under the door's path, including those that Django makes."""
    if not isinstance(response, Relayed) and response.status_code >= 400:
        response = problems.ensure(response)
        assert isinstance(response, HttpResponse)
        problem = orjson.loads(response.content)
        kind = "api_error" if response.status_code >= 500 else "invalid_request_error"
        # Stripe's SDKs read `error`. Twilio's, GitHub's and many others read `message`.
        error = {"type": kind, "code": problem["code"], "message": problem["detail"]}
        response.content = orjson.dumps({**problem, "message": problem["detail"], "error": error})
        if "intent" in problem:
            response["Onceward-Intent-Id"] = problem["intent"]
        is_passing = response.status_code in (408, 429, 500, 503) or problem["code"] in _PASSING
        if not (is_passing or problem.get("is_looked_up")):
            _discourage_retries(response, problem, user_agent)
    # A provider's page must not run as the console's own, nor its reply stay in a cache.
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    response["Cache-Control"] = "no-store"
    # Django would log the path of each error, and here the path is part of a payload.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response
