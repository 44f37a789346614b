"""An email as bytes, the same on every attempt."""

from email.header import Header
from email.message import EmailMessage, MIMEPart
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any

from ledger.providers.kit.email.addresses import Address
from ledger.providers.kit.email.mail import Attachment, Email
from ledger.providers.kit.provider import Call

_POLICY = SMTP.clone(cte_type="7bit")


def render(email: Email, call: Call) -> bytes:
    # These lines are written here because `EmailMessage` decodes any "=?utf-8?q?...?=" that it is
    # given, which would turn a caller's text into other text, or into a line break.
    lines = [f"From: {_address(email.sender)}"]
    for name, addresses in (("To", email.to), ("Cc", email.cc), ("Reply-To", email.reply_to)):
        if addresses:
            lines.append(f"{name}: " + ",\r\n ".join(map(_address, addresses)))
    lines.append(f"Subject: {_text('Subject', email.subject)}")
    defaults = {
        "Date": format_datetime(call.created_at),
        "Message-ID": email.message_id(call.provider_key),
        "Onceward-Intent-Id": str(call.intent_id),
    }
    lines += [f"{name}: {value}" for name, value in defaults.items() if email.header(name) is None]
    lines += [f"{name}: {_text(name, value)}" for name, value in email.headers.items()]
    return "\r\n".join([*lines, ""]).encode() + _body(email, call.provider_key).as_bytes()


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text


def _text(name: str, text: str) -> str:
    if _is_plain(text):
        return text
    return Header(text, "utf-8", header_name=name).encode(linesep="\r\n")


def _address(address: Address) -> str:
    if _is_plain(address.name):
        return str(address)
    # One encoded word if at all possible: readers disagree about the space between two.
    name = Header(address.name, "utf-8").encode(maxlinelen=600, linesep="\r\n")
    return f"{name} <{address.mailbox}>"


def _body(email: Email, boundary: str) -> EmailMessage:
    message = EmailMessage(_POLICY)
    inline = [a for a in email.attachments if a.content_id and email.html is not None]
    page: MIMEPart = message
    if email.text is not None:
        message.set_content(email.text)
        if email.html is not None:
            message.add_alternative(email.html, subtype="html")
            page = list(message.iter_parts())[-1]
    else:
        message.set_content(email.html, subtype="html")
    for attachment in email.attachments:
        if attachment in inline:
            page.add_related(attachment.data, disposition="inline", **_describe(attachment))
    for attachment in email.attachments:
        if attachment not in inline:
            message.add_attachment(attachment.data, **_describe(attachment))
    for index, part in enumerate(part for part in message.walk() if part.is_multipart()):
        part.set_boundary(f"=_{index}_{boundary}")
    return message


def _describe(attachment: Attachment) -> dict[str, Any]:
    maintype, subtype = attachment.media_type.lower().split("/")
    if maintype in ("multipart", "message"):
        # MIME does not allow these in base64, which is what keeps the bytes exact.
        maintype, subtype = "application", "octet-stream"
    is_utf8 = maintype == "text" and "\ufffd" not in attachment.data.decode(errors="replace")
    return {
        "params": {"charset": "utf-8"} if is_utf8 else None,
        "maintype": maintype,
        "subtype": subtype,
        "filename": attachment.filename,
        "cid": attachment.content_id and f"<{attachment.content_id}>",
    }
