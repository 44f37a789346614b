"""Email over SMTP. The only doubt lies between the final dot and its reply."""

import re
from contextlib import closing
from typing import ClassVar, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import mime, parts, xoauth2
from ledger.providers.kit.email.conversation import Conversation, Server
from ledger.providers.kit.email.mail import Email, MailProvider, parse
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.environment import secret
from ledger.providers.kit.fields import TokenUrl, Variable, is_loopback
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.provider import Call, not_sent, unsendable
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Verdict

RFC = "https://www.rfc-editor.org/rfc/rfc5321"
_BARE_LF = re.compile(rb"(?<!\r)\n")


class Smtp(MailProvider):
    label: ClassVar[str] = "SMTP"
    documented: ClassVar[Guarantee] = Guarantee(
        key=Fact("None. A server delivers every copy that it is given.", RFC),
        look_ups=Fact("None. Search the mail server's log for the Message-ID.", RFC),
    )

    host: str = Field(pattern=r"^[A-Za-z0-9._:-]{1,253}$", description="The mail server.")
    port: int = Field(ge=1, le=65535, description="Usually 587 with starttls, or 465 with tls.")
    security: Literal["starttls", "tls", "none"] = Field(
        "starttls", description="starttls never falls back to plain text."
    )
    username: str | None = Field(None, pattern=r"^[^\x00-\x1f]+$", description="For AUTH.")
    password_env: Variable | None = Field(None, description="Holds the password.")
    ca_file: str | None = Field(None, description="Certificates to trust instead of the system's.")
    ehlo_name: str | None = Field(
        None,
        pattern=r"^([A-Za-z0-9.-]{1,253}|\[(IPv6:)?[0-9A-Fa-f:.]{2,45}\])$",
        description="What to call this machine. Or else its full name, or its IP address.",
    )
    oauth_token_url: TokenUrl | None = Field(
        None, description="For XOAUTH2, in place of a password."
    )
    oauth_client_id: str | None = Field(None, description="The application's id.")
    oauth_client_secret_env: Variable | None = Field(None, description="Holds its secret.")
    oauth_scope: str = Field(
        "https://outlook.office365.com/.default", description="The default is Microsoft 365's."
    )

    @model_validator(mode="after")
    def _can_sign_in_safely(self) -> Self:
        oauth = (self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret_env)
        if any(oauth):
            if not (all(oauth) and self.username) or self.password_env:
                raise ValueError(
                    "XOAUTH2 needs username, oauth_token_url, oauth_client_id and "
                    "oauth_client_secret_env, and no password_env"
                )
        elif bool(self.username) != bool(self.password_env):
            raise ValueError("needs both username and password_env, or neither")
        if self.username and self.security == "none" and not is_loopback(self.host):
            raise ValueError("security must be starttls or tls to send a password to another host")
        return self

    def address(self) -> str:
        return f"smtp://{self.host}:{self.port}"

    def account_settings(self) -> object:
        return self.username

    def _server(self) -> Server:
        oauth = None
        if self.oauth_token_url and self.oauth_client_id and self.oauth_client_secret_env:
            client_secret = secret(self.oauth_client_secret_env)
            oauth = xoauth2.Client(
                self.oauth_token_url,
                self.oauth_client_id,
                client_secret,
                self.oauth_scope,
                self.proxy,
            )
        return Server(
            host=self.host,
            port=self.port,
            security=self.security,
            ca_file=self.ca_file,
            ehlo_name=self.ehlo_name,
            username=self.username,
            password=self.password_env and secret(self.password_env),
            oauth=oauth,
        )

    def sendable(self, body: bytes) -> Email | RawEmail:
        mail = parse(body)
        if isinstance(mail, RawEmail) and _would_be_corrupted(mail.data):
            raise unsendable("raw", "has a binary part that SMTP would alter. Encode it as base64")
        return mail

    def send(self, call: Call) -> Verdict:
        try:
            email = self.sendable(call.body)
        except ValidationError as error:
            return not_sent(error)
        # SMTP has no other line ending, and signatures are made over this form too.
        message = _BARE_LF.sub(b"\r\n", mime.render(email, call))
        with closing(Conversation(self._server(), call.deadline)) as conversation:
            try:
                conversation.open()
                return conversation.deliver(email, message, call.will_retry)
            except Exception as error:
                return conversation.ended_by(error)

    def check(self, deadline: Deadline) -> list[Check]:
        with closing(Conversation(self._server(), deadline)) as conversation:
            try:
                conversation.open()
            except Exception as error:
                return [Check("failed", conversation.ended_by(error).error)]
        signed_in = " and accepts the sign-in" if self.username else ""
        return [Check("ok", f"{self.address()} answers{signed_in}.")]


def _would_be_corrupted(mail: bytes) -> bool:
    if not _BARE_LF.search(mail):
        return False
    return any(part.is_binary and b"\n" in part.data for part in parts.read(mail).others)


PROVIDER = Smtp
