"""A safe look at what a row sends."""

import re
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.clickjacking import xframe_options_sameorigin

from console.pages.common.frame import Request, page
from console.queries import visible
from ledger.access import content, payloads
from ledger.errors import Forbidden, NotFound
from ledger.formats import links
from ledger.models import Intent
from ledger.providers.kit.email import view

SHOWN_CHARACTERS = 20_000
# No script, no form, no remote image: looking at a message must not tell its sender anything.
_SANDBOX = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
# The sandbox allows no new window, so a link that asks for one does nothing.
_NO_LINKS = '<base target="_blank">'
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*"?|\[\]|\{\}|[^"]')


@page
def show(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    if not request.htmx:
        content.read(request.actor, intent)
    template = "intent/message.html" if request.htmx else "intent/message_page.html"
    return render(request, template, {"intent": intent, **preview(request, intent)})


@xframe_options_sameorigin
@page
def html(request: Request, intent_id: UUID) -> HttpResponse:
    intent = visible.intent(request.actor, intent_id)
    content.read(request.actor, intent)
    email = preview(request, intent).get("email")
    if email is None or email.html is None:
        raise NotFound("This message has no HTML.")
    return HttpResponse(
        links.hosts_only_in_html(email.html) + _NO_LINKS,
        headers={"Content-Security-Policy": _SANDBOX},
    )


def preview(request: Request, intent: Intent) -> dict[str, Any]:
    if intent.erased_at:
        return {"withheld": "Its content has been erased."}
    try:
        content.read(request.actor, intent)
    except Forbidden as refusal:
        return {"withheld": refusal.message}
    replies = [attempt for attempt in intent.attempts.all() if attempt.reply]
    for attempt in replies:
        attempt.reply = content.reply_for(request.actor, intent, attempt.reply)
    return {"replies": replies, **_message(intent)}


def _message(intent: Intent) -> dict[str, Any]:
    body = payloads.body(intent).decode()
    if intent.channel.adapter.payload_kind == "email":
        email = view.read(body.encode())
        text = links.hosts_only(email.text or "")
        return {
            "email": replace(email, subject=links.hosts_only(email.subject), text=None),
            "text": text[:SHOWN_CHARACTERS],
            "is_cut": len(text) > SHOWN_CHARACTERS,
        }
    shown = links.hosts_only(body[:SHOWN_CHARACTERS])
    return {"text": _indented(shown), "is_cut": len(body) > SHOWN_CHARACTERS}


def _indented(compact: str) -> str:
    """Works on the text, so that every digit stays as it is sent and a cut-off end does no harm."""
    parts, depth = [], 0
    for token in _TOKENS.findall(compact):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        new_line = "\n" + "  " * depth
        if token in ("{", "[", ","):
            token += new_line
        elif token in ("}", "]"):
            token = new_line + token
        parts.append(": " if token == ":" else token)
    return "".join(parts)
