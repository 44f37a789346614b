"""A mail's header lines: finding them in its bytes, and writing new ones."""

import re
from collections.abc import Iterable
from email.header import Header

from ledger.providers.kit.email import words
from ledger.providers.kit.email.addresses import Address, parse_header

MAX_LINE_BYTES = 998
INTENT_ID = "Onceward-Intent-Id"
PROVIDERS_TAGS = ("x-mailgun-variables", "x-pm-metadata", "x-ses-message-tags", "x-smtpapi")
REPLACES_TAG = "could replace the tag by which Onceward knows this email"

NAME = re.compile(rb"([!-9;-~]+)[ \t]*:")
_BLANK_LINE = re.compile(rb"^\r?\n", re.MULTILINE)
_FIELD_START = re.compile(rb"(?<=\n)(?![ \t])")
# In these only the names may be encoded, or the addresses could not be read.
_WITH_ADDRESSES = {
    "disposition-notification-to",
    "errors-to",
    "list-id",
    "mail-followup-to",
    "mail-reply-to",
    "return-receipt-to",
    "sender",
}


def split(mail: bytes) -> tuple[bytes, bytes]:
    """The headers, and the rest from the blank line on."""
    blank = _BLANK_LINE.search(mail)
    return (mail[: blank.start()], mail[blank.start() :]) if blank else (mail, b"")


def written(mail: bytes) -> list[bytes]:
    """Each header's bytes, with the lines that continue it."""
    return [field for field in _FIELD_START.split(split(mail)[0]) if field]


def read(mail: bytes) -> list[tuple[str, str]]:
    """Each header's name and unfolded value, in order. Encoded words are left as they are."""
    found = map(NAME.match, written(mail))
    return [(name[1].decode(), unfold(name.string[name.end() :])) for name in found if name]


def unfold(value: bytes) -> str:
    value = re.sub(rb"\r?\n", b"", value).strip(b" \t")
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", errors="replace")


def without(mail: bytes, *names: str) -> bytes:
    """Every other byte stays as it is."""
    unwanted = {name.lower().encode() for name in names}
    fields = ((field, NAME.match(field)) for field in written(mail))
    kept = [field for field, name in fields if not (name and name[1].lower() in unwanted)]
    return b"".join(kept) + split(mail)[1]


def in_front(lines: Iterable[str], mail: bytes) -> bytes:
    """The new lines end as the mail's own do."""
    added = "".join(f"{line}\r\n" for line in lines).encode()
    ends_in_lf = b"\n" in mail and not mail[: mail.index(b"\n")].endswith(b"\r")
    return (added.replace(b"\r\n", b"\n") if ends_in_lf else added) + mail


def pieces(value: str) -> list[str]:
    """A value, cut wherever it may be folded."""
    return re.split(r"(?<=[^ \t])(?=[ \t]+[^ \t])", value)


def line(name: str, value: str) -> str:
    """For a value that may already be encoded, or have a structure that encoding would hide."""
    if words.is_fit_to_send(value):
        return _folded(name, value)
    if name.lower() in _WITH_ADDRESSES:
        try:
            return address_line(name, parse_header(value))
        except ValueError:
            pass
    return text_line(name, value)


def text_line(name: str, text: str) -> str:
    """The reader sees exactly this text."""
    if _is_plain(text):
        return _folded(name, text)
    return f"{name}: " + Header(text, "utf-8", header_name=name).encode(linesep="\r\n")


def address_line(name: str, addresses: Iterable[Address]) -> str:
    return f"{name}: " + ",\r\n ".join(map(_address, addresses))


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text


def _folded(name: str, value: str) -> str:
    if len(name) + 2 + len(value) <= MAX_LINE_BYTES:
        return f"{name}: {value}"
    first, *others = pieces(value)
    lines = [f"{name}: {first}"]
    for piece in others:
        if len(lines[-1]) + len(piece) > 78:
            lines.append("")
        lines[-1] += piece
    return "\r\n".join(lines)


def _address(address: Address) -> str:
    if _is_plain(address.name):
        return str(address)
    # One encoded word if at all possible: readers disagree about the space between two.
    name = Header(address.name, "utf-8").encode(maxlinelen=600, linesep="\r\n")
    return f"{name} <{address.mailbox}>"
