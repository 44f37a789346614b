"""One email address, with or without a name. `email.utils` repairs bad input; this refuses it."""

import re
from email.utils import getaddresses
from typing import Annotated, Any, NamedTuple

import idna
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from ledger.providers.kit.email import words

MAX_RECIPIENTS = 100

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\u00a1-\U0010ffff-]+"
_MAILBOX = re.compile(rf"({_ATOM}(?:\.{_ATOM})*)@([^\s@<>\"(),;:\[\]\\]+)")
_NAMED = re.compile(r'(?:"((?:[^"\\]|\\.)*)" *|([^<>@]*))<([^<>]*)>')
_DOMAIN = re.compile(r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*")
# What SMTP allows besides: a quoted local part, an IP address for a domain, or no domain at all.
_UNUSUAL = re.compile(
    rf'(?:{_ATOM}(?:\.{_ATOM})*|"(?:[ !#-;=?-\[\]-~]|\\["\\])+")'
    rf"(?:@(?:{_DOMAIN.pattern}|\[(?:IPv6:)?[0-9A-Fa-f:.]{{2,45}}\]))?"
)
_ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,"])+')
_NOT_AN_ADDRESS = "must be one email address, as name@example.com or Name <name@example.com>"


class Address(NamedTuple):
    name: str
    # Its domain is in ASCII. Only the part before the @ can be international.
    mailbox: str

    def __str__(self) -> str:
        if not self.name:
            return self.mailbox
        if re.fullmatch(r"[\w ]+", self.name):
            return f"{self.name} <{self.mailbox}>"
        escaped = re.sub(r'(["\\])', r"\\\1", self.name)
        return f'"{escaped}" <{self.mailbox}>'

    @property
    def domain(self) -> str:
        """Empty unless this is an everyday address, which any provider can take."""
        found = _MAILBOX.fullmatch(self.mailbox)
        return found[2] if found and _DOMAIN.fullmatch(found[2]) else ""


def one_line(text: str) -> str:
    if words.NOT_ONE_LINE.search(text):
        raise ValueError("must not contain line breaks or control characters")
    return text


def parse_address(text: object) -> Address:
    address = parse_any_address(text)
    if not address.domain:
        raise ValueError(_NOT_AN_ADDRESS)
    return address


def parse_any_address(text: object) -> Address:
    """Also those that only a mail server takes, such as `root`."""
    if not isinstance(text, str) or len(text) > 600:
        raise ValueError("must be an email address")
    name, mailbox = "", one_line(text).strip()
    if named := _NAMED.fullmatch(mailbox):
        name = re.sub(r"\\(.)", r"\1", named[1]) if named[1] is not None else named[2].strip()
        mailbox = named[3].strip()
    mailbox = _with_ascii_domain(mailbox)
    if not _UNUSUAL.fullmatch(mailbox) or len(mailbox.encode()) > 254:
        raise ValueError(_NOT_AN_ADDRESS)
    address = Address(words.as_meant(name), mailbox)
    # Unquoted, any word in another script would pass for a local mailbox.
    if not (address.domain or mailbox.isascii()):
        raise ValueError(_NOT_AN_ADDRESS)
    return address


def parse_header(text: str) -> list[Address]:
    """The addresses in a header such as To. Only an empty group, `name:;`, has none."""
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9 -]*: ?;", text.strip()):
        return []
    if _NAMED.fullmatch(text.strip()):
        return [parse_any_address(text)]
    entries = _ENTRY.findall(text)
    if not entries or ",".join(entries) != text:
        raise ValueError("must be a list of email addresses")
    return [parse_any_address(entry) for entry in entries]


def read_header(text: str) -> list[Address]:
    """Whatever can be made out of a header that somebody else wrote."""
    try:
        found = getaddresses([text])
    except RecursionError:
        return []
    return [Address(words.decode(name), _with_ascii_domain(box)) for name, box in found if box]


def _with_ascii_domain(mailbox: str) -> str:
    found = _MAILBOX.fullmatch(mailbox)
    if not found or found[2].isascii():
        return mailbox
    try:
        return f"{found[1]}@{idna.encode(found[2], uts46=True).decode()}"
    except idna.IDNAError:
        return mailbox


def is_blank(entry: object) -> bool:
    return entry is None or (isinstance(entry, str) and not entry.strip())


def listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


def _unless_blank(entry: object) -> Address | None:
    return None if is_blank(entry) else parse_any_address(entry)


Mailbox = Annotated[Address, PlainValidator(parse_address)]
# Blank entries go last, so that an error names an entry by the caller's own index.
Mailboxes = Annotated[
    list[Annotated[Address, PlainValidator(_unless_blank)]],
    BeforeValidator(listed),
    Field(max_length=MAX_RECIPIENTS),
    AfterValidator(lambda addresses: [address for address in addresses if address]),
]
