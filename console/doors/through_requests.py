"""An SDK's HTTP request, as the payload that a caller of the API would have written."""

import base64
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ledger.errors import Invalid, InvalidPayload, TooLarge
from ledger.formats import documents, form_bodies, urlencoded
from ledger.formats.form_bodies import FORM
from ledger.providers.api import Api
from ledger.providers.kit.generic_http.api_request import ApiRequest
from ledger.providers.kit.stripe.form_encoding import params_from_form
from ledger.providers.stripe import Stripe

JSON = "application/json"
# Without one of these, the provider would misread the body or write unconditionally.
_NEVER_DROPPED = ("Content-Encoding", "If-Match", "If-None-Match", "If-Unmodified-Since")


@dataclass(frozen=True)
class Asked:
    method: str
    # Both are percent-encoded.
    path: str = field(repr=False)
    query: str = field(repr=False)
    # By names in any letter case.
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "")

    @property
    def kind(self) -> str:
        """The body's media type. Empty unless its bytes can be read as UTF-8."""
        header = form_bodies.media_type(self.content_type)
        is_plain = self.headers.get("Content-Encoding", "identity") == "identity"
        is_readable = is_plain and header.get_content_charset("utf-8") in ("utf-8", "utf8")
        return header.get_content_type() if is_readable else ""


def payload(asked: Asked, provider: Api | Stripe) -> dict[str, Any]:
    if isinstance(provider, Stripe):
        return _for_stripe(asked, provider)
    headers = provider.passed(asked.headers)
    for name in _NEVER_DROPPED:
        if name in asked.headers and name.lower() not in map(str.lower, headers):
            raise InvalidPayload.about(name, "is not among this channel's pass_headers")
    optional = {"query": _fields(asked.query.encode()) or asked.query, "headers": headers}
    return {
        "method": asked.method,
        "path": asked.path,
        **{name: value for name, value in optional.items() if value},
        **_body(asked, provider),
    }


def _for_stripe(asked: Asked, provider: Stripe) -> dict[str, Any]:
    if asked.method != "POST":
        raise InvalidPayload.about("method", "must be POST or GET on a stripe channel")
    if not provider.is_for_its_account(asked.headers):
        raise InvalidPayload.about("Stripe-Account", "names an account that is not this channel's")
    if asked.body and asked.kind == JSON and not asked.query:
        return {"path": asked.path, "params": documents.parse(asked.body)}
    if asked.body and asked.kind != FORM:
        raise InvalidPayload.about("body", "must be a form in UTF-8, or JSON with no query")
    try:
        # Stripe reads a query's parameters along with the body's.
        params = params_from_form(b"&".join(filter(None, [asked.query.encode(), asked.body])))
    except ValueError as error:
        raise InvalidPayload.about("body", str(error)) from None
    return {"path": asked.path, "params": params}


def _body(asked: Asked, provider: Api) -> dict[str, Any]:
    """Named values where the channel would send them as they came, and otherwise the bytes."""
    if not asked.body:
        return {}
    body = None
    if (asked.kind, provider.encoding) == (JSON, "json"):
        body = documents.parse(asked.body)
    elif (asked.kind, provider.encoding) == (FORM, "form"):
        body = _fields(asked.body)
    if body is not None:
        return {"body": body}
    if not asked.content_type:
        raise Invalid.about("Content-Type", "is required with a body")
    content_type, content = _with_a_fixed_boundary(asked.content_type, asked.body)
    if len(raw := base64.b64encode(content)) > documents.MAX_BYTES:
        raise TooLarge(f"body: is larger than {documents.MAX_BYTES >> 20} MiB in base64")
    return {"content_type": content_type, "raw": raw.decode()}


def _fields(form: bytes) -> dict[str, Any] | None:
    """None unless sending them gives the same names and values in the same order."""
    with suppress(ValueError):
        fields = form_bodies.fields(form)
        sent = (
            ApiRequest.model_construct(method="POST", path="/", body=fields).content("form") or b""
        )
        if urlencoded.pairs(sent, strict=True) == urlencoded.pairs(form, strict=True):
            return fields
    return None


def _with_a_fixed_boundary(content_type: str, body: bytes) -> tuple[str, bytes]:
    """SDKs choose a new boundary for each call, which would make each repeat new content."""
    header = form_bodies.media_type(content_type)
    boundary = header.get_boundary()
    if header.get_content_type() != "multipart/form-data" or not boundary:
        return content_type, body
    whole, delimiter = b"\r\n" + body, f"\r\n--{boundary}".encode(errors="replace")
    if (count := whole.count(delimiter)) > urlencoded.MAX_FIELDS + 1:
        raise TooLarge.about("body", f"has more than {urlencoded.MAX_FIELDS:,} parts")
    parts = whole.split(delimiter)
    # Lines that end in a bare LF would keep the old boundary.
    if not (count > 1 and parts[-1].startswith(b"--")):
        return content_type, body
    steady = hashlib.sha256(b"".join(parts)).hexdigest()
    content = f"\r\n--{steady}".encode().join(parts).removeprefix(b"\r\n")
    return f"multipart/form-data; boundary={steady}", content
