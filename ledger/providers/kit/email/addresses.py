"""One email address, with or without a name. `email.utils` repairs bad input; this refuses it."""

import re
from typing import NamedTuple

import idna

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~\u00a1-\U0010ffff-]+"
_MAILBOX = re.compile(rf"({_ATOM}(?:\.{_ATOM})*)@([^\s@<>\"(),;:\[\]\\]+)")
_NAMED = re.compile(r'(?:"((?:[^"\\]|\\.)*)" *|([^<>@]*))<([^<>]*)>')
_DOMAIN = re.compile(r"[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*")
# Everything that some mail software takes for the end of a line, and the other control characters.
_NOT_ONE_LINE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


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


def one_line(text: str) -> str:
    if _NOT_ONE_LINE.search(text):
        raise ValueError("must not contain line breaks or control characters")
    return text


def parse_address(text: object) -> Address:
    if not isinstance(text, str) or len(text) > 600:
        raise ValueError("must be an email address")
    name, mailbox = "", one_line(text).strip()
    if named := _NAMED.fullmatch(mailbox):
        name = re.sub(r"\\(.)", r"\1", named[1]) if named[1] is not None else named[2].strip()
        mailbox = named[3].strip()
    if found := _MAILBOX.fullmatch(mailbox):
        local, domain = found.groups()
        try:
            domain = domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
        except idna.IDNAError:
            domain = ""
        if _DOMAIN.fullmatch(domain) and len(f"{local}@{domain}".encode()) <= 254:
            return Address(name, f"{local}@{domain}")
    raise ValueError("must be one email address, as name@example.com or Name <name@example.com>")
