"""A mail that the caller has already written, and the envelope that it travels in."""

import base64
import re
from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, field_validator

from ledger.providers.kit.email import headers
from ledger.providers.kit.email.addresses import (
    MAX_RECIPIENTS,
    Address,
    Mailboxes,
    parse_any_address,
    read_header,
)
from ledger.providers.kit.records import TAG

MAX_HEAD_BYTES = 256 * 1024


def from_base64(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("must be base64")
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("must be base64") from None


def _mail(text: object) -> bytes:
    data = from_base64(text)
    # Anything else would run on from the headers that go in front of it.
    if not (headers.NAME.match(data) or data.startswith((b"\r\n", b"\n"))):
        raise ValueError("must be a whole mail, which starts with its headers")
    if len(headers.split(data)[0]) > MAX_HEAD_BYTES:
        raise ValueError(f"has more than {MAX_HEAD_BYTES // 1024} KiB of headers")
    # Servers disagree on whether it ends a line, so it can hide a header or a second mail.
    if found := re.search(rb"\r(?!\n)", data):
        raise ValueError(f"has a carriage return without a line feed at byte {found.start()}")
    for name, value in headers.read(data):
        is_a_tag = name.lower().startswith(headers.PROVIDERS_TAGS) and TAG in (name + value).lower()
        if is_a_tag or name.lower() == headers.INTENT_ID.lower():
            raise ValueError(f"has the header {name[:76]}, which {headers.REPLACES_TAG}")
    return data


def _sender(text: Any) -> str:
    return "" if text in ("", "<>") else parse_any_address(text).mailbox


class RawEmail(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: Annotated[bytes, PlainValidator(_mail)] = Field(alias="raw", repr=False)
    # Empty for the null sender, to which nothing bounces.
    envelope_sender: Annotated[str, PlainValidator(_sender)] = Field(alias="from")
    to: Mailboxes

    @field_validator("to")
    @classmethod
    def _names_somebody(cls, to: list[Address]) -> list[Address]:
        if not to:
            raise ValueError(f"needs 1 to {MAX_RECIPIENTS} recipients")
        return to

    @property
    def recipients(self) -> list[str]:
        """Each mailbox once."""
        first: dict[str, str] = {}
        for address in self.to:
            first.setdefault(address.mailbox.lower(), address.mailbox)
        return list(first.values())

    @property
    def envelope(self) -> tuple[str, list[str]]:
        """The same whatever the order or the letter case."""
        return self.envelope_sender.lower(), sorted(map(str.lower, self.recipients))

    @cached_property
    def fields(self) -> list[tuple[str, str]]:
        return headers.read(self.data)

    def header(self, name: str) -> str | None:
        return next((value for n, value in self.fields if n.lower() == name.lower()), None)

    def shown(self, name: str) -> list[Address]:
        """Whom the reader sees in a header such as To."""
        values = [value for n, value in self.fields if n.lower() == name.lower()]
        return [address for value in values for address in read_header(value)]

    def message_id(self, provider_key: str) -> str:
        if (own := self.header("Message-ID")) is not None:
            return own
        senders = [*self.shown("From"), Address("", self.envelope_sender)]
        domain = next((sender.domain for sender in senders if sender.domain), "onceward.invalid")
        return f"<{provider_key}@{domain}>"
