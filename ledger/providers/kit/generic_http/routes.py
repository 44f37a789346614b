"""Which methods and paths a channel allows.

Servers and proxies disagree on how to tidy a path, so none is tidied here. A path that any of them
could read as another is refused, and the rest are sent exactly as they were matched.
"""

import re
import unicodedata
from typing import Annotated, Literal, get_args
from urllib.parse import unquote

from pydantic import AfterValidator

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
IDEMPOTENT = ("GET", "PUT", "DELETE")
MAX_PATH = 2000

_SEGMENT = re.compile(r"([A-Za-z0-9._~!$&'()+,=:@-]|%[0-9A-Fa-f]{2})+")
_ENCODED_SLASH = re.compile("%2[Ff]")
# A server may take an encoded slash for a plain one, so only ** matches it.
_WILDCARDS = {"*": "(?:(?!%2[Ff])[^/])+", "**": "[^/]+"}
# With % among them, decoding twice gives what decoding once did.
_STRUCTURE = frozenset("/\\?#;%*")


def check_path(path: str, *, wildcards: bool = False) -> str:
    if not path.startswith("/") or len(path) > MAX_PATH:
        raise ValueError(f"must start with / and have at most {MAX_PATH} characters")
    for segment in path.removesuffix("/").split("/")[1:]:
        if not (wildcards and segment in ("*", "**")):
            for part in _ENCODED_SLASH.split(segment):
                _check_segment(part)
    return path


def _check_segment(segment: str) -> None:
    try:
        # Some servers fold a full-width dot or slash into the plain one.
        meaning = unicodedata.normalize("NFKC", unquote(segment, errors="strict"))
    except UnicodeDecodeError:
        raise ValueError("must be UTF-8 once its percent-encoding is undone") from None
    if not meaning.strip(". "):
        raise ValueError("must not have a segment that is empty or only dots")
    if not _STRUCTURE.isdisjoint(meaning) or not meaning.isprintable():
        raise ValueError(
            "must not have / \\ ? # ; % * or a control character inside a segment, even encoded"
        )
    if not _SEGMENT.fullmatch(segment):
        raise ValueError("must have spaces and other special characters percent-encoded")


def _route(route: str) -> str:
    method, _, path = route.partition(" ")
    if method not in get_args(Method):
        methods = ", ".join(get_args(Method))
        raise ValueError(f"must be one of {methods}, a space and a path, as in PUT /orders/*")
    check_path(path, wildcards=True)
    if path.count("**") > 2:
        raise ValueError("must have ** at most twice")
    return route


Route = Annotated[str, AfterValidator(_route)]


def allows(routes: list[str], method: str, path: str) -> bool:
    try:
        check_path(path)
    except ValueError:
        return False
    return any(re.fullmatch("/".join(map(_pattern, parts)), path) for parts in _for(method, routes))


def with_slashes_encoded(routes: list[str], method: str, path: str) -> str:
    """The allowed path that decodes to this one, if any. The longest route is tried first."""
    if allows(routes, method, path):
        return path
    for parts in sorted(_for(method, routes), key=len, reverse=True):
        decoded = (
            ".+?" if part == "**" else _pattern(_ENCODED_SLASH.sub("/", part)) for part in parts
        )
        if len(path) <= MAX_PATH and (
            found := re.fullmatch("/".join(f"({each})" for each in decoded), path)
        ):
            return "/".join(segment.replace("/", "%2F") for segment in found.groups())
    return path


def _for(method: str, routes: list[str]) -> list[list[str]]:
    pairs = (route.partition(" ") for route in routes)
    return [path.split("/") for allowed, _, path in pairs if allowed == method]


def _pattern(segment: str) -> str:
    return _WILDCARDS.get(segment) or re.escape(segment)
