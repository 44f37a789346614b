"""A Django mail backend. Only this module needs Django."""

import hashlib
import json
import logging
import mimetypes
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email import message_from_bytes
from email.message import Message
from email.utils import formataddr, getaddresses
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from onceward_client import Attachment, Client, KeyReused, OncewardError, Receipt, Unreachable

logger = logging.getLogger("onceward")

# Headers that speak to Onceward, and are not sent on.
_LABELS = {"onceward-key": "key", "onceward-reference": "reference", "onceward-purpose": "purpose"}
# Code that sets these usually makes them afresh each time it runs.
_CHANGING = ("date", "message-id")


class NotSent(OncewardError):
    """The provider refused the mail, or its row was closed."""


class EmailBackend(BaseEmailBackend):
    """Each sent message gets an `onceward_receipt`. An unknown outcome raises nothing."""

    def __init__(
        self, fail_silently: bool = False, *, alias: str | None = None, **options: Any
    ) -> None:
        super().__init__(**({"alias": alias} if alias else {}))  # type: ignore[arg-type]
        self.fail_silently = fail_silently
        given = {name.lower(): value for name, value in getattr(settings, "ONCEWARD", {}).items()}
        self._options = given | options

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        sent = 0
        with self._failing_as_asked(), self._client() as client:
            for message in (message for message in email_messages if message.recipients()):
                with self._failing_as_asked():
                    sent += self._send(client, message)
        return sent

    def _client(self) -> Client:
        names = ("url", "token", "timeout", "retry_for")
        return Client(**{name: self._options[name] for name in names if name in self._options})

    @contextmanager
    def _failing_as_asked(self) -> Iterator[None]:
        try:
            yield
        except OncewardError as error:
            if not self.fail_silently:
                raise
            if isinstance(error, Unreachable):
                logger.error("Onceward did not answer, and may have recorded a mail.")
            else:
                logger.error("A mail was not handed over: %s", type(error).__name__)

    def _send(self, client: Client, message: EmailMessage) -> bool:
        channel = self._options.get("channel") or os.environ.get("ONCEWARD_EMAIL_CHANNEL")
        if not channel:
            raise OncewardError('Name the channel in ONCEWARD["CHANNEL"].')
        email, labels = _translate(message)
        is_by_content = not labels.keys() & {"key", "reference"}
        if is_by_content:
            labels["key"] = _content_key(email)
        try:
            receipt = client.send_email(channel, **email, **labels)
        except KeyReused as reused:
            if not is_by_content:
                raise
            receipt = Receipt.read(client.get(reused.intent_id or "").detail, replayed=True)
        message.onceward_receipt = receipt  # type: ignore[attr-defined]
        if receipt.next_action == "fix_and_resubmit" or (receipt.state, receipt.next_action) == (
            "closed",
            "none",
        ):
            raise NotSent(
                f"Intent {receipt.id} is {receipt.state}. {(receipt.result or {}).get('error', '')}"
            )
        if is_by_content and receipt.replayed and receipt.after_silence:
            logger.warning("Intent %s is this mail, from a try that went unanswered.", receipt.id)
        elif is_by_content and receipt.replayed:
            logger.warning(
                "Intent %s is the same mail, so it was not sent again. To send a second copy on "
                "purpose, give it its own Onceward-Key header.",
                receipt.id,
            )
            return False
        return True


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
