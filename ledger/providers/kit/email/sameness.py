"""Telling a raw mail that is sent again from another mail."""

import hashlib
import json
import re
from email import message_from_bytes
from email.message import Message
from typing import Any

from ledger.providers.kit.email import headers

# What a client writes afresh on each try, and what a relay adds on the way.
_PASSING = re.compile(
    r"date|message-id|(x-)?received(-spf)?|return-path|delivery-date|content-length"
    r"|(x-google-)?dkim-signature|arc-.*|authentication-results|x-mime-autoconverted"
)
_BOUNDARY = re.compile(r';\s*boundary\s*=\s*("[^"]*"|[^;\s]*)', re.IGNORECASE)
_SIGNATURE = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")
_ENCODINGS = ("7bit", "8bit", "base64", "quoted-printable")
_ARMOUR = re.compile(r"-----BEGIN PGP SIGNATURE-----[\w\s+/=:.()]*-----END PGP SIGNATURE-----")
_FRESH_INSIDE = re.compile(rb"(?im)^(content-type:\s*message/rfc822|-----BEGIN PGP SIGNATURE-)")
_ENCRYPTED = re.compile(
    rb"(?im)^(content-type:\s*(multipart/encrypted|application/(x-)?pkcs7-mime)"
    rb"|-----BEGIN PGP MESSAGE-)"
)


def digest(mail: bytes, *, as_rebuilt: bool = False) -> str:
    """The same for two mails only if their reader would be given the same thing.

    `as_rebuilt` also leaves out an attached mail's date and id, and a signature in the text.
    """
    mail = headers.without(
        mail, *(n for n, _ in headers.read(mail) if _PASSING.fullmatch(n.lower()))
    )
    try:
        message = message_from_bytes(mail)
        if as_rebuilt:
            _drop_fresh_parts(message)
        ids = [str(part.get("Content-ID", "")).strip("<> ") for part in message.walk()]
        numbers = {own.encode(errors="replace"): n for n, own in enumerate(filter(None, ids))}
        mail = json.dumps(_describe(message, numbers)).encode()
    except (RecursionError, ValueError, LookupError, TypeError):
        # What cannot be taken apart is compared byte for byte.
        pass
    return hashlib.sha256(mail).hexdigest()


def has_fresh_parts(mail: bytes) -> bool:
    return bool(_FRESH_INSIDE.search(mail))


def is_encrypted(mail: bytes) -> bool:
    return bool(_ENCRYPTED.search(mail))


def _drop_fresh_parts(message: Message) -> None:
    for part in message.walk():
        del part["Date"], part["Message-ID"]
        if isinstance(text := part.get_payload(), str) and "PGP SIGNATURE" in text:
            part.set_payload(_ARMOUR.sub("", text))


def outline(mail: bytes) -> list[tuple[str, str]]:
    """What stays the same when a mail is encrypted again."""
    fields = ((name.lower(), value) for name, value in headers.read(mail))
    return sorted(field for field in fields if field[0] in ("from", "to", "cc", "subject"))


def _describe(part: Message, numbers: dict[bytes, int]) -> list[Any]:
    """`numbers` stand in for Content-IDs, which some libraries make at random."""
    content = _content(part, numbers)
    if part.defects:
        raise ValueError("malformed")
    fields = []
    for name, folded in part.raw_items():
        name, value = name.lower(), re.sub(r"\r?\n", "", folded).strip()
        if name == "content-type":
            value = _BOUNDARY.sub("", value)
        elif name == "content-id":
            value = str(numbers.get(value.strip("<> ").encode(errors="replace"), value))
        if not (name == "content-transfer-encoding" and value.lower() in _ENCODINGS):
            fields.append((name, value))
    fields.sort(key=lambda field: field[0])
    return [fields, (part.preamble or "").strip(), content, (part.epilogue or "").strip()]


def _content(part: Message, numbers: dict[bytes, int]) -> Any:
    if part.is_multipart():
        inner = [each for each in part.get_payload() if isinstance(each, Message)]
        is_signed = part.get_content_type() == "multipart/signed" and len(inner) == 2
        if is_signed and _SIGNATURE.fullmatch(inner[1].get_content_type()):
            # A signature holds the time at which it was made.
            inner.pop()
        return [_describe(each, numbers) for each in inner]
    data = part.get_payload(decode=True)
    if not isinstance(data, bytes):
        raise ValueError("malformed")
    if part.get_content_maintype() == "text":
        data = re.sub(
            rb"cid:([^\s\"'<>)]+)",
            lambda link: b"cid:<%d>" % numbers[link[1]] if link[1] in numbers else link[0],
            data.replace(b"\r\n", b"\n"),
        )
    return hashlib.sha256(data).hexdigest()
