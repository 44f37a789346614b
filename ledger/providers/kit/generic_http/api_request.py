"""The payload of an `api` channel: one request, as its caller describes it."""

import base64
import re
from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote, urlencode

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ledger.formats import documents, urlencoded
from ledger.formats.form_bodies import FORM
from ledger.providers.kit.fields import HeaderName, HeaderValue
from ledger.providers.kit.generic_http import routes

Encoding = Literal["json", "form"]
MAX_QUERY = 16_384

# PHP drops a name's leading spaces, and reads a dot in it as an underscore.
_SPACES = r"(?:[\s+]|%20|%0[9a-d])*+"
_METHOD = "".join(f"(?:{c}|%{ord(c):x}|%{ord(c.upper()):x})" for c in "method")
_OVERRIDE = re.compile(f"(?<![^&;]){_SPACES}(?:[_.]|%5f|%2e){_METHOD}{_SPACES}=", re.IGNORECASE)


class Limits(NamedTuple):
    """What one channel lets a payload ask for."""

    allowed: list[str]
    pass_headers: list[str]
    encoding: Encoding


class ApiRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, hide_input_in_errors=True)

    method: routes.Method
    path: Annotated[str, AfterValidator(routes.check_path)] = Field(repr=False)
    # Encoded, once it has been checked.
    query: Any = Field("", repr=False)
    headers: dict[HeaderName, HeaderValue] | None = Field(None, repr=False)
    body: Any = Field(None, repr=False)
    content_type: HeaderValue | None = None
    raw: str | None = Field(None, repr=False)

    @classmethod
    def read(cls, payload: bytes, limits: Limits) -> Self:
        return cls.model_validate(documents.load(payload), context=limits)

    @field_validator("path")
    @classmethod
    def _is_allowed(cls, path: str, info: ValidationInfo) -> str:
        allowed, method = _limits(info).allowed, info.data.get("method")
        if method and not routes.allows(allowed, method, path):
            raise ValueError(f"with {method} is not among those allowed: {', '.join(allowed)}")
        return path

    @field_validator("query")
    @classmethod
    def _encoded(cls, query: Any) -> str:
        if query is None or isinstance(query, dict):
            query = urlencode(list(urlencoded.within(_pairs(query), MAX_QUERY)), quote_via=quote)
        if not isinstance(query, str):
            raise ValueError("must be an object, or a string that is already encoded")
        if query.startswith("?") or not re.fullmatch(r'[!"$-~]*', query):
            raise ValueError("must be percent-encoded, with no # and no ? at its start")
        if len(query) > MAX_QUERY:
            raise ValueError(f"must have at most {MAX_QUERY} characters once encoded")
        _keeps_its_method(query)
        return query

    @field_validator("headers")
    @classmethod
    def _may_pass(cls, headers: dict[str, str] | None, info: ValidationInfo) -> dict[str, str]:
        passed, seen = {name.lower() for name in _limits(info).pass_headers}, set()
        for name in headers or {}:
            if name.lower() not in passed:
                raise ValueError(f"has {name}, which is not among this channel's pass_headers")
            if name.lower() in seen:
                raise ValueError(f"has {name} twice")
            seen.add(name.lower())
        return headers or {}

    @field_validator("body")
    @classmethod
    def _can_be_encoded(cls, body: Any, info: ValidationInfo) -> Any:
        if isinstance(body, dict):
            _keeps_its_method("".join(f"{name}=&" for name in body))
            if _limits(info).encoding == "form":
                deque(urlencoded.within(_pairs(body)), maxlen=0)
        elif body is not None and _limits(info).encoding == "form":
            raise ValueError("must be an object, since this channel sends forms")
        return body

    @field_validator("raw")
    @classmethod
    def _is_base64(cls, raw: str | None, info: ValidationInfo) -> str | None:
        try:
            content = base64.b64decode(raw or "", validate=True)
        except ValueError:
            raise ValueError("must be base64") from None
        if FORM in (info.data.get("content_type") or "").lower():
            _keeps_its_method(content.decode("latin-1"))
        return raw

    @model_validator(mode="after")
    def _has_one_body(self) -> Self:
        if self.raw is not None and self.body is not None:
            raise ValueError("takes body or raw, not both")
        if self.raw and not self.content_type:
            raise ValueError("needs content_type beside raw")
        if self.content_type and self.raw is None:
            raise ValueError("takes content_type only beside raw")
        if self.method == "GET" and (self.raw or self.body is not None):
            raise ValueError("cannot have a body with GET")
        return self

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    def content(self, encoding: Encoding) -> bytes | None:
        if self.body is None:
            return base64.b64decode(self.raw) if self.raw else None
        if encoding == "form":
            return urlencode(list(urlencoded.within(_pairs(self.body)))).encode()
        return documents.dump(self.body)


def schema(limits: Limits) -> dict[str, Any]:
    text = {"type": "string"}
    methods = dict.fromkeys(route.partition(" ")[0] for route in limits.allowed)
    paths = f"One of: {', '.join(limits.allowed)}. Put one path segment in place of each *."
    form = {"type": "object", "description": "Sent as a form."}
    return {
        "type": "object",
        "required": ["method", "path"],
        "additionalProperties": False,
        "properties": {
            "method": {**text, "enum": list(methods)},
            "path": {**text, "pattern": "^/", "maxLength": routes.MAX_PATH, "description": paths},
            "query": {
                "anyOf": [{"type": "object"}, text],
                "description": "Names and values, or a string that is already encoded.",
            },
            "headers": {
                "type": "object",
                "properties": dict.fromkeys(limits.pass_headers, text),
                "additionalProperties": False,
            },
            "body": form if limits.encoding == "form" else {"description": "Sent as JSON."},
            "raw": {**text, "description": "In place of body: the exact bytes, in base64."},
            "content_type": {**text, "description": "The type of raw."},
        },
    }


def _limits(info: ValidationInfo) -> Limits:
    assert isinstance(info.context, Limits)
    return info.context


def _pairs(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """A list of plain values repeats its name. Anything deeper takes brackets."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _pairs(item, urlencoded.inner_name(name, key))
    elif isinstance(value, list):
        is_deep = any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _pairs(item, urlencoded.inner_name(name, index) if is_deep else name)
    elif value is not None:
        yield name, value if isinstance(value, str) else documents.dump(value).decode()


def _keeps_its_method(form: str) -> None:
    if _OVERRIDE.search(form):
        raise ValueError("must not set _method, which many servers take in place of the method")
