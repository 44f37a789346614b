"""The email payloads as JSON Schema, for callers and agents."""

from typing import Any

from ledger.providers.kit.email import media_types
from ledger.providers.kit.email.addresses import MAX_RECIPIENTS

MAX_LINE = 900
MAX_HEADER = 20_000
_ID = r"[A-Za-z0-9!#$%&'*+/=^_`{|}~.@:-]{1,200}"
CONTENT_ID = rf"^(?:{_ID}|<{_ID}>)$"


def email(max_recipients: int) -> dict[str, Any]:
    return {
        "type": "object",
        "description": f"An email to at most {max_recipients} recipients, as fields or as MIME.",
        "oneOf": [_fields(), _raw()],
    }


def _addresses(description: str) -> dict[str, Any]:
    return {
        "description": description,
        "type": ["array", "string", "null"],
        "items": {"type": ["string", "null"], "maxLength": 600},
        "maxItems": MAX_RECIPIENTS,
    }


def _object(title: str, required: list[str], properties: dict[str, Any]) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return {"title": title, **closed, "required": required, "properties": properties}


def _fields() -> dict[str, Any]:
    attachment = {
        "filename": {"type": "string", "minLength": 1},
        "content": {"type": "string", "contentEncoding": "base64"},
        "content_type": {"type": ["string", "null"], "pattern": media_types.PATTERN},
        "content_id": {
            "description": "Makes it inline, for cid: in the HTML.",
            "type": ["string", "null"],
            "pattern": CONTENT_ID,
        },
    }
    properties = {
        "from": {"type": "string", "description": "name@example.com, or Name <name@example.com>."},
        "to": _addresses("One address, or a list."),
        "subject": {"type": "string"},
        "text": {"type": ["string", "null"]},
        "html": {"type": ["string", "null"]},
        "cc": _addresses("Who gets a copy."),
        "bcc": _addresses("Who gets a copy that the others are not told of."),
        "reply_to": _addresses("Where answers go."),
        "headers": {
            "type": "object",
            "maxProperties": 50,
            "additionalProperties": {"type": "string", "maxLength": MAX_HEADER},
        },
        "attachments": {
            "type": "array",
            "maxItems": 100,
            "items": _object("Attachment", ["filename", "content"], attachment),
        },
    }
    bodies = [{"required": [n], "properties": {n: {"type": "string"}}} for n in ("text", "html")]
    return {**_object("Email", ["from", "to", "subject"], properties), "anyOf": bodies}


def _raw() -> dict[str, Any]:
    properties = {
        "raw": {
            "description": "The whole mail, with its headers.",
            "type": "string",
            "contentEncoding": "base64",
            "contentMediaType": "message/rfc822",
        },
        "from": {"type": "string", "description": "The envelope's sender, where bounces go."},
        "to": {**_addresses("Everyone who gets it, with Cc and Bcc."), "type": ["array", "string"]},
    }
    return _object("Raw mail", ["raw", "from", "to"], properties)
