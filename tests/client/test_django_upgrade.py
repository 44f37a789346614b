"""Mail that version 0.1.0 of the Django backend sent is a repeat for this one."""

import hashlib
import json
import mimetypes
import sys
from email import message_from_bytes
from email.message import Message
from email.utils import formataddr, getaddresses
from typing import Any

import pytest
from django.core.mail import EmailMessage
from onceward_client import Attachment, Client, KeyReused

from tests.client import test_django
from tests.client.test_django import Encrypted, generated, invitation, mail

site = test_django.site


def send_as_released(site, message):
    email, labels = _translate(message)
    if not labels.keys() & {"key", "reference"}:
        labels["key"] = _content_key(email)
    with Client(site.url, site.token) as client:
        return client.send_email(site.channel, **email, **labels, wait=False)


@pytest.mark.parametrize("header", [None, "Onceward-Key", "Onceward-Reference"])
def test_what_the_release_sent_is_not_sent_again(site, header):
    bounce = mail(from_email="bounces@example.com", headers={"From": "quotes@example.com"})
    abroad = mail(to=["Zoë <zoe@straße.example>"])
    messages = [*generated(5), invitation("REQUEST"), mail("Secret", Encrypted), bounce, abroad]
    for number, message in enumerate(messages):
        message.extra_headers |= {header: f"k{number}", "Onceward-Purpose": "p"} if header else {}
    ids = [send_as_released(site, message).id for message in messages]
    assert site.delivered() == len(messages)
    assert site.send(*messages) == (len(messages) if header else 0)
    assert [message.onceward_receipt.id for message in messages] == ids
    messages[0].body += "More."
    if header:
        with pytest.raises(KeyReused):
            site.send(messages[0])
    assert site.delivered() == len(messages)


def test_a_worker_that_is_not_yet_upgraded_finds_the_key_taken(site):
    site.send(mail())
    with pytest.raises(KeyReused):
        send_as_released(site, mail())
    assert site.delivered() == 1


# The rest is the released code, word for word.
_LABELS = {"onceward-key": "key", "onceward-reference": "reference", "onceward-purpose": "purpose"}
# Code that sets these usually makes them afresh each time it runs.
_CHANGING = ("date", "message-id")


def _translate(message: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    given = {name.lower(): (name, str(value)) for name, value in message.extra_headers.items()}
    labels = {label: given.pop(name)[1] for name, label in _LABELS.items() if name in given}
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
    return {**email, "headers": dict(given.values())}, labels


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
    content = content.message() if isinstance(content, EmailMessage) else content
    if isinstance(content, Message):
        return content.as_bytes()
    return content if isinstance(content, bytes) else str(content).encode()


def _content_key(email: dict[str, Any]) -> str:
    """The content, and the Celery task if there is one. A task keeps its id when it is retried."""
    task = getattr(sys.modules.get("celery"), "current_task", None)
    steady = {
        **email,
        "headers": {k: v for k, v in email["headers"].items() if k.lower() not in _CHANGING},
        "attachments": list(map(_steady, email["attachments"])),
        "task": task.request.id if task else None,
    }
    return "content1:" + hashlib.sha256(json.dumps(steady, sort_keys=True).encode()).hexdigest()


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
            if name.lower() not in _CHANGING
        ]
        parts.append([headers, repr(part.get_payload(decode=True))])
    return [attachment.filename, parts]
