"""A Django message as a JSON email, which is how version 0.1.0 sent it and made its key.

Nothing here is sent. Ledgers hold rows under these hashes, so no change may alter them.
"""

import hashlib
import json
import mimetypes
from dataclasses import dataclass
from email import message_from_bytes
from email.message import Message
from email.utils import formataddr, getaddresses, parseaddr
from typing import Any

from onceward_client.shapes import Attachment

# Headers that speak to Onceward, and are not sent on.
LABELS = {"onceward-key": "key", "onceward-reference": "reference", "onceward-purpose": "purpose"}
# Code that sets these usually makes them afresh each time it runs.
CHANGING = ("date", "message-id")


@dataclass(frozen=True)
class Fields:
    content_key: str
    # The same, whichever task sends it.
    digest: str
    payload_sha256: str
    # With a reference, Onceward makes the key from these.
    recipients: list[str]


def read(message: Any, task: str | None) -> Fields | None:
    """None for a message that has no such form, and so was never sent in it."""
    try:
        email = _translate(message)
        named = (
            parseaddr(str(entry))[1] for entry in (*message.to, *message.cc, *message.bcc) if entry
        )
        return Fields(
            _content_key(email, task),
            _content_key(email, None),
            _payload_sha256(email),
            list(filter(None, named)),
        )
    except (ValueError, TypeError, AttributeError, LookupError):
        return None


def _translate(message: Any) -> dict[str, Any]:
    given = {name.lower(): (name, str(value)) for name, value in message.extra_headers.items()}
    given = {name: header for name, header in given.items() if name not in LABELS}
    email: dict[str, Any] = {
        "sender": given.pop("from", ("", str(message.from_email)))[1],
        "subject": str(message.subject),
        "html" if message.content_subtype == "html" else "text": str(message.body),
        **{
            name: list(map(str, getattr(message, name))) for name in ("to", "cc", "bcc", "reply_to")
        },
        "attachments": list(map(_attachment, message.attachments)),
    }
    if "reply-to" in given:
        email["reply_to"] = [formataddr(pair) for pair in getaddresses([given.pop("reply-to")[1]])]
    for content, media_type in getattr(message, "alternatives", ()):
        if media_type == "text/html" and "html" not in email:
            email["html"] = _bytes(content).decode()
        else:
            name = "alternative" + (mimetypes.guess_extension(media_type.partition(";")[0]) or "")
            email["attachments"].append(_attachment((name, content, media_type)))
    return {**email, "headers": dict(given.values())}


def _attachment(given: Any) -> Attachment:
    if isinstance(given, Message):
        content = given.get_payload(decode=True)
        content_id = str(given.get("Content-ID", "")).strip("<> ") or None
        name = given.get_filename() or content_id or "attachment"
        data = content if isinstance(content, bytes) else given.as_bytes()
        return Attachment(name, data, given.get_content_type(), content_id)
    name, content, media_type = given
    return Attachment(
        name or "attachment", _bytes(content), media_type and media_type.partition(";")[0]
    )


def _bytes(content: Any) -> bytes:
    content = content.message() if hasattr(content, "recipients") else content
    if isinstance(content, Message):
        return content.as_bytes()
    return content if isinstance(content, bytes) else str(content).encode()


def _content_key(email: dict[str, Any], task: str | None) -> str:
    steady = {
        **email,
        "headers": {k: v for k, v in email["headers"].items() if k.lower() not in CHANGING},
        "attachments": list(map(_steady, email["attachments"])),
        "task": task,
    }
    return "content1:" + hashlib.sha256(json.dumps(steady, sort_keys=True).encode()).hexdigest()


def _payload_sha256(email: dict[str, Any]) -> str:
    """Of the JSON email as Onceward stores it, in this order."""
    payload = {"from": email["sender"]}
    payload |= {name: email[name] for name in ("to", "subject", "text", "html") if name in email}
    payload |= {name: email[name] for name in ("cc", "bcc", "reply_to", "headers") if email[name]}
    if email["attachments"]:
        payload["attachments"] = [attachment.as_json() for attachment in email["attachments"]]
    stored = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(stored.encode()).hexdigest()


def _steady(attachment: Attachment) -> Any:
    """An attached mail gets a new date, id and boundaries each time it is built."""
    if not (attachment.content_type or "").startswith(("message/", "multipart/")):
        return attachment.as_json()
    parts = []
    for part in message_from_bytes(attachment.content).walk():
        boundary = part.get_boundary() or ""
        headers = [
            (name, str(value).replace(boundary, ""))
            for name, value in part.items()
            if name.lower() not in CHANGING
        ]
        parts.append([headers, repr(part.get_payload(decode=True))])
    return [attachment.filename, parts]
