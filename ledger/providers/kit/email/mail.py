"""The payload that every email provider takes."""

import base64
import binascii
import mimetypes
import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    field_validator,
    model_validator,
)

from ledger.providers.kit.email.addresses import Address, one_line, parse_address
from ledger.providers.kit.provider import Call, Provider

MAX_RECIPIENTS = 100

_OWN_HEADERS = {"from", "to", "cc", "bcc", "subject", "reply-to", "mime-version", "return-path"}
_TAG_HEADERS = (
    "onceward-",
    "x-mailgun-variables",
    "x-pm-metadata",
    "x-ses-message-tags",
    "x-smtpapi",
)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[!-9;-~]{1,76}", name):
        raise ValueError("is not a valid header name")
    if name.lower() in _OWN_HEADERS or name.lower().startswith(("content-t", "resent-")):
        raise ValueError("is set from the email's own fields")
    if name.lower().startswith(_TAG_HEADERS):
        raise ValueError("could replace the tag by which Onceward knows this email")
    return name


def _listed(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, str) else value


Line = Annotated[str, Field(max_length=900), AfterValidator(one_line)]
Mailbox = Annotated[Address, PlainValidator(parse_address)]
Mailboxes = Annotated[list[Mailbox], BeforeValidator(_listed), Field(max_length=MAX_RECIPIENTS)]


class Attachment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    filename: Annotated[str, Field(min_length=1, max_length=255), AfterValidator(one_line)]
    content: str = Field(repr=False)
    content_type: Annotated[str, Field(pattern=r"^[A-Za-z0-9.+-]+/[A-Za-z0-9.+_-]+$")] | None = None
    content_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9.@_+=$-]{1,200}$")] | None = None

    @field_validator("filename")
    @classmethod
    def _is_literal(cls, filename: str) -> str:
        if "=?" in filename:
            raise ValueError("must not contain =?, which mail software would decode")
        return filename

    @field_validator("content")
    @classmethod
    def _is_base64(cls, content: str) -> str:
        content = "".join(content.split())
        try:
            base64.b64decode(content, validate=True)
        except (binascii.Error, ValueError):
            raise ValueError("must be base64") from None
        return content

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.content)

    @property
    def media_type(self) -> str:
        guessed, compression = mimetypes.guess_type("file." + self.filename.rpartition(".")[2][:10])
        return self.content_type or (not compression and guessed) or "application/octet-stream"


class Email(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sender: Mailbox = Field(alias="from")
    to: Mailboxes
    subject: Line
    text: str | None = Field(None, repr=False)
    html: str | None = Field(None, repr=False)
    cc: Mailboxes = []
    bcc: Mailboxes = []
    reply_to: Mailboxes = []
    headers: dict[Annotated[str, AfterValidator(_header_name)], Line] = Field({}, max_length=50)
    attachments: list[Attachment] = Field([], max_length=100)

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.text is None and self.html is None:
            raise ValueError("needs text or html")
        if not 1 <= len(self.recipients) <= MAX_RECIPIENTS:
            raise ValueError(f"needs 1 to {MAX_RECIPIENTS} recipients in to, cc and bcc")
        return self

    def addressed(self) -> dict[str, list[Address]]:
        """Each mailbox once, so that one named in both `to` and `cc` gets one copy."""
        seen: set[str] = set()
        addressed: dict[str, list[Address]] = {"to": [], "cc": [], "bcc": []}
        for name, listed in addressed.items():
            for address in getattr(self, name):
                if address.mailbox.lower() not in seen:
                    seen.add(address.mailbox.lower())
                    listed.append(address)
        return addressed

    @property
    def recipients(self) -> list[str]:
        return [address.mailbox for listed in self.addressed().values() for address in listed]

    def header(self, name: str) -> str | None:
        return next((v for k, v in self.headers.items() if k.lower() == name.lower()), None)

    def message_id(self, provider_key: str) -> str:
        domain = self.sender.mailbox.rpartition("@")[2]
        return self.header("Message-ID") or f"<{provider_key}@{domain}>"

    def headers_with_id(self, provider_key: str) -> dict[str, str]:
        own = {} if self.header("Message-ID") else {"Message-ID": self.message_id(provider_key)}
        return {**self.headers, **own}


class MailProvider(Provider):
    payload_kind: ClassVar[str] = "email"

    def check_payload(self, body: bytes) -> list[str]:
        return Email.model_validate_json(body).recipients

    def message_id(self, call: Call) -> str:
        return Email.model_validate_json(call.body).message_id(call.provider_key)
