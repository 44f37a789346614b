"""A reply in JSON, XML or a form, read into one shape: `Members`, lists and plain values."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from ledger.formats import documents

MAX_PARTS = 100_000

_FORM = re.compile(r"[\w.%\[\]-]++=[^\n&]*+(?:&[^\n&]*+)*+")
_PAGE = re.compile(r"<!doctype html|<html", re.IGNORECASE)
_TITLE = re.compile(r"<(?:title|h1)>([^<]*)", re.IGNORECASE)


class Members(list[tuple[str, Any]]):
    """An object's names and values. A name may repeat."""


def is_structured(body: bytes) -> bool:
    return _text(body[:1024]).startswith(("{", "[", "<"))


def read(body: bytes) -> Any:
    """Whatever is in none of these formats is its text. A web page is its title."""
    text = _text(body)
    if _PAGE.match(text):
        return title[1] if (title := _TITLE.search(text)) else ""
    with suppress(ValueError, RecursionError, ElementTree.ParseError):
        if text.startswith("<"):
            return _xml(text)
        if _FORM.fullmatch(text):
            return Members(parse_qsl(text, max_num_fields=MAX_PARTS))
        if not documents.has_too_many_values(body):
            return _json(text)
    return text


def _text(body: bytes) -> str:
    return body.decode(json.detect_encoding(body), "replace").strip()


def _json(text: str) -> Any:
    """One document, or else one on each line, as in NDJSON and server-sent events."""
    with suppress(ValueError):
        return json.loads(text, object_pairs_hook=Members, strict=False)
    if not (lines := re.findall(r"^(?:data: ?)?(\{.*\})\r?$", text, re.MULTILINE)):
        raise ValueError("not JSON")
    return json.loads(f"[{','.join(lines)}]", object_pairs_hook=Members, strict=False)


def _xml(text: str) -> Members:
    # Only a DTD can declare entities, by which a short reply could fill memory.
    if "<!ENTITY" in text:
        raise ValueError("declares entities")
    return Members([_element(ElementTree.fromstring(text))])


def _element(element: ElementTree.Element) -> tuple[str, Any]:
    name, text = element.tag.rpartition("}")[2], (element.text or "").strip()
    # Those in a namespace, such as xsi:nil, describe the element and are no part of its value.
    attributes = [(key, value) for key, value in element.items() if "}" not in key]
    if not (inner := [*attributes, *map(_element, element)]):
        return name, text
    return name, Members([*inner, (name, text)] if text else inner)
