"""An email as bytes, the same on every attempt."""

from email.message import EmailMessage, MIMEPart
from email.policy import SMTP
from email.utils import format_datetime
from typing import Any

from ledger.providers.kit.email import headers
from ledger.providers.kit.email.mail import SHOWN_HEADERS, Attachment, Email
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.provider import Call

_POLICY = SMTP.clone(cte_type="7bit")
# Folding a long Content-ID would encode it, and the page would no longer find its picture.
_WRITING = _POLICY.clone(max_line_length=headers.MAX_LINE_BYTES)


def render(email: Email | RawEmail, call: Call, *, with_id: bool = True) -> bytes:
    tracing = {"Date": format_datetime(call.created_at)}
    if with_id:
        tracing["Message-ID"] = email.message_id(call.provider_key)
    tracing[headers.INTENT_ID] = str(call.intent_id)
    added = [f"{name}: {value}" for name, value in tracing.items() if email.header(name) is None]
    if isinstance(email, RawEmail):
        # The envelope says who gets a copy. These headers would only tell the others.
        return headers.in_front(added, headers.without(email.data, "bcc", "resent-bcc"))
    # These lines are written here because `EmailMessage` decodes any "=?utf-8?q?...?=" that it is
    # given, which would turn a caller's text into other text, or into a line break.
    lines = []
    for name in map(str.title, SHOWN_HEADERS):
        if addresses := email.shown(name):
            lines.append(headers.address_line(name, addresses))
        elif empty_group := email.header(name):
            lines.append(f"{name}: {empty_group.strip()}")
    lines += [headers.text_line("Subject", email.subject), *added]
    lines += [
        headers.line(n, v) for n, v in email.headers.items() if n.lower() not in SHOWN_HEADERS
    ]
    body = _body(email, call.provider_key).as_bytes(policy=_WRITING)
    return "\r\n".join([*lines, ""]).encode() + body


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
        "params": ({"charset": "utf-8"} if is_utf8 else {}) | attachment.parameters,
        "maintype": maintype,
        "subtype": subtype,
        "filename": attachment.filename,
        "cid": attachment.content_id and f"<{attachment.content_id}>",
    }
