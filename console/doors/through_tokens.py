"""Finding the Onceward token wherever an SDK puts its key, and taking it out of the request."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote_plus

from django.utils.datastructures import CaseInsensitiveMapping

from console.doors.through_requests import JSON, Asked
from ledger.errors import Invalid, Refusal
from ledger.formats import documents
from ledger.formats.form_bodies import FORM

# Each costs a query.
MOST_TRIED = 6

_NAMES_A_KEY = re.compile(r"(?i)(?!.*idempotency|onceward-).*(key|token|auth|secret|password)")
_SIGNED = re.compile(
    r"(?i)(AWS4?-|AWS |GOOG4-|SharedKey|Signature |OAuth .*oauth_signature|.*HMAC)"
)


def candidates(asked: Asked) -> list[str]:
    """Never a cookie, which a browser would send by itself."""
    headers = sorted(asked.headers.items(), key=lambda pair: pair[0].lower() != "authorization")
    places = [*((name, _in_header(value)) for name, value in headers), *_fields(asked)]
    found = (
        value
        for name, value in places
        if value
        and name.lower() != "cookie"
        and (_NAMES_A_KEY.match(name) or value.startswith("ow_"))
    )
    return list(dict.fromkeys(found))[:MOST_TRIED]


def is_signed(asked: Asked) -> bool:
    return (
        bool(_SIGNED.match(asked.headers.get("Authorization", "")))
        or "X-Amz-Signature=" in asked.query
    )


def without(token: str, asked: Asked) -> Asked:
    """Less each header and field that is the token. Raises if it is anywhere else."""
    headers = {n: v for n, v in asked.headers.items() if token not in v and _in_header(v) != token}
    body = asked.body
    if token.encode() in body and asked.kind == FORM:
        body = _without_field(token, body.decode("latin-1")).encode("latin-1")
    elif (
        token.encode() in body
        and asked.kind == JSON
        and isinstance(fields := documents.parse(body), dict)
    ):
        body = documents.dump({name: value for name, value in fields.items() if value != token})
    query = _without_field(token, asked.query)
    for name, content in {
        "path": asked.path.encode(),
        "query": query.encode(),
        "body": body,
    }.items():
        if token.encode() in content:
            raise Invalid.about(name, "holds the Onceward token, which no provider may be sent")
    return replace(asked, headers=CaseInsensitiveMapping(headers), query=query, body=body)


def _in_header(value: str) -> str:
    """After any scheme, such as `Bearer`, `token` or `Token token=`."""
    scheme, _, credentials = value.strip().partition(" ")
    if scheme.lower() != "basic":
        return re.sub(r'^\w+="?|"$', "", credentials.strip() or scheme)
    try:
        user, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return ""
    # Some APIs take the key as the user, with a password of X.
    return user if user.startswith("ow_") else password or user


def _fields(asked: Asked) -> Iterator[tuple[str, str]]:
    form = asked.body.decode("latin-1") if asked.kind == FORM else ""
    for pair in f"{asked.query}&{form}".split("&"):
        name, _, value = pair.partition("=")
        yield name, unquote_plus(value)
    with suppress(Refusal):
        if (
            asked.body
            and asked.kind == JSON
            and isinstance(fields := documents.parse(asked.body), dict)
        ):
            yield from ((name, value) for name, value in fields.items() if isinstance(value, str))


def _without_field(token: str, form: str) -> str:
    return "&".join(
        pair for pair in form.split("&") if unquote_plus(pair.partition("=")[2]) != token
    )
