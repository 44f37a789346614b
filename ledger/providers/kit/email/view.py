"""Either kind of email payload, as a person would read it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.formats.documents import storable
from ledger.providers.kit.email import parts, words
from ledger.providers.kit.email.addresses import Address
from ledger.providers.kit.email.mail import Email, parse
from ledger.providers.kit.email.raw import RawEmail


class Attached(NamedTuple):
    # Empty if the part has no name.
    filename: str
    data: bytes
    media_type: str

    @property
    def size_bytes(self) -> int:
        return len(self.data)


@dataclass(frozen=True, repr=False)
class MailView:
    is_raw: bool
    # Empty for the null sender.
    envelope_sender: str
    # Who gets it, as `check_payload` reports them. The headers may name others.
    recipients: list[str]
    sender: Address | None
    to: list[Address]
    cc: list[Address]
    # The recipients whom neither To nor Cc names.
    bcc: list[Address]
    reply_to: list[Address]
    subject: str
    # The payload's own. Empty if it gets one when it is sent.
    message_id: str
    text: str | None = None
    html: str | None = None
    attachments: list[Attached] = field(default_factory=list)


def read(body: bytes) -> MailView:
    """Never raises for a payload that a channel took. Its text can be stored, but is unescaped."""
    mail = parse(body)
    to, cc = _shown(mail, "To"), _shown(mail, "Cc")
    seen = {address.mailbox.lower() for address in (*to, *cc)}
    hidden = mail.bcc if isinstance(mail, Email) else _shown(mail, "Bcc")
    names = {address.mailbox.lower(): address.name for address in hidden}
    if isinstance(mail, Email):
        subject, text, html = mail.subject, mail.text, mail.html
        attached = [Attached(a.filename, a.data, a.media_type) for a in mail.attachments]
    else:
        contents = parts.read(mail.data)
        subject = words.decode(mail.header("Subject") or "")
        text, html = _text(contents.text), _text(contents.html)
        attached = [
            Attached(storable(part.filename), part.data, storable(part.media_type))
            for part in contents.others
        ]
    return MailView(
        is_raw=isinstance(mail, RawEmail),
        envelope_sender=mail.envelope_sender,
        recipients=mail.recipients,
        sender=next(iter(_shown(mail, "From")), None),
        to=to,
        cc=cc,
        bcc=[
            Address(names.get(r.lower(), ""), r) for r in mail.recipients if r.lower() not in seen
        ],
        reply_to=_shown(mail, "Reply-To"),
        subject=storable(subject),
        message_id=storable(mail.header("Message-ID") or ""),
        text=text,
        html=html,
        attachments=attached,
    )


def _shown(mail: Email | RawEmail, name: str) -> list[Address]:
    return [Address(*map(storable, address)) for address in mail.shown(name)]


def _text(part: parts.Part | None) -> str | None:
    if part is None:
        return None
    try:
        return storable(part.text())
    except (LookupError, ValueError):
        return storable(part.data.decode(errors="replace").replace("\r\n", "\n"))
