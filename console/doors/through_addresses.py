"""Turning a provider's addresses in a reply into the door's.

An SDK follows them with its key, which is the Onceward token, and without the door's guard.
"""

import re
from urllib.parse import urljoin, urlsplit

from django.http import HttpResponse

_FOLLOWED = ("Location", "Content-Location", "Operation-Location")
# A person opens these, and an SDK does not.
_FOR_PEOPLE = re.compile(rb"(?i)html|web|avatar|browser|permalink|clone|to_repo|hosted|receipt")


def rewrite(response: HttpResponse, *, base: str, door: str, path: str) -> None:
    """`path` is what was asked of `base`. Neither address ends in a slash."""
    base_path = urlsplit(base).path

    def through_the_door(address: str) -> str:
        # Whatever its host: a provider behind a proxy may not know its own.
        parts = urlsplit(urljoin(f"{base}{path}", address))
        is_under = f"{parts.path}/".startswith(f"{base_path}/")
        rest = parts.path.removeprefix(base_path) if is_under else parts.path
        return f"{door}{rest}{'?' if parts.query else ''}{parts.query}"

    for name in (*_FOLLOWED, "Link"):
        if (value := response.get(name)) is None:
            continue
        try:
            if name == "Link":
                response[name] = re.sub(
                    "<([^>]*)>", lambda link: f"<{through_the_door(link[1])}>", value
                )
            else:
                response[name] = through_the_door(value)
        except ValueError:
            del response[name]
    if urlsplit(base).netloc.encode() in response.content:
        response.content = _in_a_body(response.content, base, door)


def _in_a_body(body: bytes, base: str, door: str) -> bytes:
    """Only a JSON string or an XML element that begins with the address, and never other text."""
    spelled = re.escape(base.encode()).replace(b"/", rb"\\?/")
    value = (
        rb'(?P<opening>(?<!\\)(?:"(?P<field>[\w.@-]{1,64})"\s{0,8}:\s{0,8})?"|<(?:\w+:)?Next\w*>)'
    )

    def replace(found: re.Match[bytes]) -> bytes:
        is_for_people = _FOR_PEOPLE.search(found["field"] or b"")
        return found[0] if is_for_people else found["opening"] + door.encode()

    return re.sub(value + spelled + rb'(?=[/?"\\{<])', replace, body)
