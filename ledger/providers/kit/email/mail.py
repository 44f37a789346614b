"""The payloads that every email provider takes."""

import base64
import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from ledger.formats import documents
from ledger.providers.kit.email import headers, media_types, sameness, schema, words
from ledger.providers.kit.email.addresses import (
    MAX_RECIPIENTS,
    Address,
    Mailbox,
    Mailboxes,
    one_line,
    parse_header,
)
from ledger.providers.kit.email.raw import RawEmail, from_base64
from ledger.providers.kit.provider import Call, Gist, Likeness, Provider, unsendable

# In `headers`, these change what the reader sees. The fields still say where the mail goes.
SHOWN_HEADERS = ("from", "to", "cc", "reply-to")
_MAX_VALUES = 20_000
_OWN_HEADERS = {"bcc", "subject", "mime-version", "return-path"}


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[!-9;-~]{1,76}", name):
        raise ValueError("is not a valid header name")
    if name.lower() in _OWN_HEADERS or name.lower().startswith(("content-t", "resent-")):
        raise ValueError("is set from the email's own fields")
    if name.lower().startswith(("onceward-", *headers.PROVIDERS_TAGS)):
        raise ValueError(headers.REPLACES_TAG)
    return name


def _header_value(value: str) -> str:
    too_long = max(map(len, headers.pieces(value)), default=0) > schema.MAX_LINE
    if too_long and value.isascii():
        raise ValueError(f"must have a space in every {schema.MAX_LINE} characters, to be folded")
    return one_line(value)


def _decoded(value: Any) -> Any:
    return words.as_meant(value) if isinstance(value, str) else value


Line = Annotated[str, Field(max_length=schema.MAX_LINE), AfterValidator(one_line)]
HeaderValue = Annotated[str, Field(max_length=schema.MAX_HEADER), AfterValidator(_header_value)]


class Attachment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    filename: Annotated[str, Field(min_length=1, max_length=255), AfterValidator(one_line)]
    content: str = Field(repr=False)
    content_type: Annotated[str, AfterValidator(media_types.check)] | None = None
    content_id: Annotated[str, Field(pattern=schema.CONTENT_ID)] | None = None

    @field_validator("filename", mode="before")
    @classmethod
    def _as_meant(cls, filename: Any) -> Any:
        return _decoded(filename)

    @field_validator("content_id")
    @classmethod
    def _without_brackets(cls, content_id: str | None) -> str | None:
        return content_id and content_id.strip("<>")

    @field_validator("filename")
    @classmethod
    def _is_literal(cls, filename: str) -> str:
        if "=?" in filename:
            raise ValueError("must not contain =?, which mail software would decode")
        return filename

    @field_validator("content")
    @classmethod
    def _is_base64(cls, content: str) -> str:
        from_base64(content)
        return "".join(content.split())

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.content)

    @property
    def media_type(self) -> str:
        """Without its parameters."""
        stated = (self.content_type or "").partition(";")[0].strip()
        return stated or media_types.guess(self.filename) or media_types.ANYTHING

    @property
    def parameters(self) -> dict[str, str]:
        return media_types.parameters(self.content_type or "")

    @property
    def full_type(self) -> str:
        return media_types.join(self.media_type, self.parameters)


class Email(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sender: Mailbox = Field(alias="from")
    to: Mailboxes
    subject: Annotated[Line, BeforeValidator(_decoded)]
    text: str | None = Field(None, repr=False)
    html: str | None = Field(None, repr=False)
    cc: Mailboxes = []
    bcc: Mailboxes = []
    reply_to: Mailboxes = []
    headers: dict[Annotated[str, AfterValidator(_header_name)], HeaderValue] = Field(
        {}, max_length=50
    )
    attachments: list[Attachment] = Field([], max_length=100)

    @field_validator("headers")
    @classmethod
    def _show_addresses(cls, given: dict[str, str]) -> dict[str, str]:
        shown = [name for name in given if name.lower() in SHOWN_HEADERS]
        if len(shown) > len({name.lower() for name in shown}):
            raise ValueError("must not have From, To, Cc or Reply-To twice")
        for name in shown:
            try:
                found = parse_header(given[name])
            except ValueError:
                raise ValueError(f"{name} must be a list of email addresses") from None
            if name.lower() == "from" and not (len(found) == 1 and found[0].domain):
                raise ValueError(f"{name} must be one email address")
        return given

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

    def copies_with_to(self) -> list[dict[str, list[Address]]]:
        """For a provider that needs somebody in `to`. Nobody is shown a blind copy's address."""
        addressed = self.addressed()
        if addressed["to"]:
            return [addressed]
        if addressed["cc"]:
            return [{"to": addressed["cc"], "bcc": addressed["bcc"]}]
        return [{"to": [address]} for address in addressed["bcc"]]

    @property
    def recipients(self) -> list[str]:
        return [address.mailbox for listed in self.addressed().values() for address in listed]

    def header(self, name: str) -> str | None:
        return next((v for k, v in self.headers.items() if k.lower() == name.lower()), None)

    @property
    def envelope_sender(self) -> str:
        return self.sender.mailbox

    def shown(self, name: str) -> list[Address]:
        """Whom the reader sees in one of `SHOWN_HEADERS`."""
        if (given := self.header(name)) is not None:
            return parse_header(given)
        return {"from": [self.sender], "to": self.to, "cc": self.cc, "reply-to": self.reply_to}[
            name.lower()
        ]

    @property
    def has_shown_headers(self) -> bool:
        return any(name.lower() in SHOWN_HEADERS for name in self.headers)

    def message_id(self, provider_key: str) -> str:
        return self.header("Message-ID") or f"<{provider_key}@{self.shown('From')[0].domain}>"

    def headers_with_id(self, provider_key: str) -> dict[str, str]:
        own = {} if self.header("Message-ID") else {"Message-ID": self.message_id(provider_key)}
        return {**self.headers, **own}


class _Kind(BaseModel):
    raw: Any = Field(None, repr=False)


def parse(body: bytes) -> Email | RawEmail:
    is_raw = "raw" in _Kind.model_validate_json(body).model_fields_set
    return (RawEmail if is_raw else Email).model_validate_json(body)


class MailProvider(Provider):
    payload_kind: ClassVar[str] = "email"
    max_recipients: ClassVar[int] = MAX_RECIPIENTS

    def check_payload(self, body: bytes) -> list[str]:
        # Before validation, which would hold an error for each entry of a list.
        if documents.has_too_many_values(body, _MAX_VALUES):
            raise unsendable("email", f"has more than {_MAX_VALUES:,} values, which no email needs")
        return self.sendable(body).recipients

    def sendable(self, body: bytes) -> Email | RawEmail:
        """The mail, unless this provider could never take it. The rules are a hosted API's."""
        mail = parse(body)
        if len(mail.recipients) > self.max_recipients:
            raise unsendable("to", f"{self.label} takes at most {self.max_recipients} recipients")
        if not all(Address("", mailbox).domain for mailbox in mail.recipients):
            raise unsendable("to", f"{self.label} takes only addresses like name@example.com")
        if not Address("", mail.envelope_sender).domain:
            raise unsendable("from", f"{self.label} takes only a sender like name@example.com")
        if isinstance(mail, RawEmail):
            if mail.header("From") is None:
                raise unsendable("raw", f"has no From header, which {self.label} needs")
            for name, _ in mail.fields:
                if name.lower().startswith(headers.PROVIDERS_TAGS):
                    raise unsendable("raw", f"has the header {name}, which {headers.REPLACES_TAG}")
        return mail

    def essence(self, payload: Any) -> Any:
        if "raw" not in payload:
            return payload
        # A retry seldom has the first try's bytes, so it is compared by what its reader would get.
        mail = RawEmail.model_validate(payload)
        return [*mail.envelope, sameness.digest(mail.data)]

    def likeness(self, payload: Any) -> Likeness:
        data = from_base64(payload.get("raw", ""))
        is_encrypted = sameness.is_encrypted(data)
        if not (is_encrypted or sameness.has_fresh_parts(data)):
            return Likeness()
        content = sameness.outline(data) if is_encrypted else sameness.digest(data, as_rebuilt=True)
        envelope = RawEmail.model_validate(payload).envelope
        return Likeness([*envelope, content], is_certain=not is_encrypted)

    def gist(self, payload: Any) -> Gist:
        if "raw" in payload:
            fields = headers.read(from_base64(payload["raw"]))
            subjects = (value for name, value in fields if name.lower() == "subject")
            subject = words.decode(next(subjects, ""))
        else:
            fields = list(payload.get("headers", {}).items())
            subject = words.as_meant(payload["subject"])
        ids = (value for name, value in fields if name.lower() == "message-id")
        return Gist(subject, message_id=next(ids, ""))

    def payload_schema(self) -> dict[str, Any]:
        return schema.email(self.max_recipients)

    def message_id(self, call: Call) -> str:
        return parse(call.body).message_id(call.provider_key)
