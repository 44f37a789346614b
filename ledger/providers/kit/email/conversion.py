"""Mail for a provider that takes fields and writes the MIME itself. Nothing is dropped unsaid."""

import base64
import re
from typing import Any

from pydantic import ValidationError

from ledger.providers.kit.email import headers, media_types, parts, words
from ledger.providers.kit.email.mail import SHOWN_HEADERS, Email, MailProvider
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.provider import unsendable

_CONTAINERS = {"multipart/mixed", "multipart/alternative", "multipart/related"}
_SEALED = re.compile(r"multipart/(signed|encrypted)|application/(x-)?pkcs7-mime")
# These describe the old bytes or their journey here, or speak to Onceward.
_SPENT = re.compile(
    r"bcc|subject|mime-version|received|return-path|onceward-.*"
    r"|content-(type|transfer-encoding|disposition|id|length|md5)"
)


class _Lost(Exception):
    """What the provider's fields cannot carry."""


class FieldsProvider(MailProvider):
    def sendable(self, body: bytes) -> Email:
        mail = super().sendable(body)
        if isinstance(mail, Email) and not mail.has_shown_headers:
            return mail
        field = "raw" if isinstance(mail, RawEmail) else "headers"
        try:
            email = _convert(mail)
            if isinstance(mail, RawEmail):
                self.check_converted(email)
            return email
        except _Lost as lost:
            why = f"{self.label} does not take MIME, and would lose {lost}"
            raise unsendable(field, f"{why}. SMTP carries any mail as it is") from None

    def check_converted(self, email: Email) -> None:
        """Raise `unsendable` if this provider would lose more of a raw mail than the others."""


def _convert(mail: Email | RawEmail) -> Email:
    content = _content(mail) if isinstance(mail, RawEmail) else _own_content(mail)
    try:
        return Email.model_validate(content | _addresses(mail))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(str(step)[:76] for step in first["loc"]).removesuffix(".[key]")
        raise _Lost(f"its {place} ({first['msg'].removeprefix('Value error, ')})") from None


def _addresses(mail: Email | RawEmail) -> dict[str, Any]:
    senders, to, cc, reply_to = shown = [mail.shown(name) for name in SHOWN_HEADERS]
    for name, found in zip(SHOWN_HEADERS, shown, strict=True):
        if not found and "@" in (mail.header(name) or ""):
            raise _Lost(f"a {name.title()} header that cannot be read")
    if len(senders) != 1:
        raise _Lost("a From header that is not one address")
    if senders[0].mailbox.lower() != mail.envelope_sender.lower():
        raise _Lost("a bounce address that is not the From header's")
    named = {address.mailbox.lower() for address in (*to, *cc)}
    if not named <= {mailbox.lower() for mailbox in mail.recipients}:
        raise _Lost("an address in To or Cc that is not to get the mail")
    if not to:
        raise _Lost("a mail with nobody in To")
    return {
        "from": str(senders[0]),
        "to": list(map(str, to)),
        "cc": list(map(str, cc)),
        "bcc": [mailbox for mailbox in mail.recipients if mailbox.lower() not in named],
        "reply_to": list(map(str, reply_to)),
    }


def _own_content(email: Email) -> dict[str, Any]:
    others = {n: v for n, v in email.headers.items() if n.lower() not in SHOWN_HEADERS}
    kept = {name: getattr(email, name) for name in ("subject", "text", "html", "attachments")}
    return {**kept, "headers": others}


def _content(mail: RawEmail) -> dict[str, Any]:
    contents = parts.read(mail.data)
    bodies = {"text": contents.text, "html": contents.html}
    page = contents.html.data if contents.html else b""
    for part in filter(None, [*bodies.values(), *contents.others]):
        _check(part, page)
    if contents.text and contents.html and "multipart/alternative" not in contents.text.within:
        raise _Lost("a text part that is shown beside the HTML, and not instead of it")
    texts = {name: _text(part) for name, part in bodies.items() if part} or {"text": ""}
    subject = mail.header("Subject") or ""
    return {
        # `Email` decodes what is all ASCII.
        "subject": subject if subject.isascii() else words.decode(subject),
        "headers": _headers(mail),
        "attachments": [_attachment(part, texts.get("html", "")) for part in contents.others],
        **texts,
    }


def _check(part: parts.Part, page: bytes) -> None:
    if any(map(_SEALED.fullmatch, part.within or [part.media_type])):
        raise _Lost("its signature or encryption")
    if unknown := [kind for kind in part.within if kind not in _CONTAINERS]:
        raise _Lost(f"its {unknown[0][:80]!a} structure")
    if part.is_damaged:
        raise _Lost(f"a malformed {part.media_type[:80]!a} part")
    # It matters only to a page that finds the part by it, or that takes it as its own address.
    if part.location and (part.data == page or part.location.rpartition("/")[2].encode() in page):
        raise _Lost("a part's Content-Location")


def _text(part: parts.Part) -> str:
    if part.parameters.get("format", "").lower() == "flowed":
        raise _Lost("the text's format=flowed")
    try:
        return part.text()
    except (LookupError, ValueError):
        raise _Lost("text that is not in the charset that it names") from None


def _headers(mail: RawEmail) -> dict[str, str]:
    kept: dict[str, str] = {}
    seen = set()
    for name, value in mail.fields:
        lower = name.lower()
        if lower == "dkim-signature":
            raise _Lost("its DKIM signature")
        if lower in SHOWN_HEADERS or _SPENT.fullmatch(lower):
            continue
        if lower in seen:
            raise _Lost(f"the second {name[:76]} header")
        seen.add(lower)
        kept[name] = value
    if not all(map(headers.NAME.match, headers.written(mail.data))):
        raise _Lost("a line among the headers that is not one")
    return kept


def _attachment(part: parts.Part, html: str) -> dict[str, Any]:
    # Mail programs act on an invitation that is attached, but on no other alternative.
    if part.within[-1:] == ("multipart/alternative",) and part.media_type != "text/calendar":
        raise _Lost(f"its {part.media_type[:80]!a} alternative")
    is_inline = part.content_id and (not part.is_attached or f"cid:{part.content_id}" in html)
    given = {name: value for name, value in part.parameters.items() if name != "name"}
    return {
        "filename": part.filename or f"attachment{media_types.extension(part.media_type)}",
        "content": base64.b64encode(part.data).decode(),
        "content_type": media_types.join(part.media_type, given),
        "content_id": part.content_id if is_inline else None,
    }
