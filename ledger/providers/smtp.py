"""Email over SMTP. The only doubt lies between the final dot and its reply."""

import base64
import ipaddress
import re
import smtplib
import socket
from contextlib import ExitStack, closing, suppress
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ledger.providers.kit.checks import Check
from ledger.providers.kit.email import mime
from ledger.providers.kit.email.mail import Email, MailProvider
from ledger.providers.kit.environment import secret
from ledger.providers.kit.fields import Variable
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.provider import Call
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.network import describe, tls_context
from ledger.providers.kit.verdict import Stage, Verdict

RFC = "https://www.rfc-editor.org/rfc/rfc5321"
_QUEUE_ID = re.compile(r"(?:queued as|\bid=) ?<?([\w.@-]+)", re.IGNORECASE)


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

    @model_validator(mode="after")
    def _can_sign_in_safely(self) -> Self:
        if bool(self.username) != bool(self.password_env):
            raise ValueError("needs both username and password_env, or neither")
        if self.username and self.security == "none" and not _is_loopback(self.host):
            raise ValueError("security must be starttls or tls to send a password to another host")
        return self

    def address(self) -> str:
        return f"smtp://{self.host}:{self.port}"

    def account_settings(self) -> object:
        return self.username

    def send(self, call: Call) -> Verdict:
        email = Email.model_validate_json(call.body)
        message = mime.render(email, call)
        with closing(_Conversation(self, call.deadline)) as conversation:
            try:
                conversation.open()
                return conversation.deliver(email, message)
            except Exception as error:
                return conversation.ended_by(error)

    def check(self, deadline: Deadline) -> list[Check]:
        with closing(_Conversation(self, deadline)) as conversation:
            try:
                conversation.open()
            except Exception as error:
                return [Check("failed", conversation.ended_by(error).error)]
        signed_in = " and accepts the sign-in" if self.username else ""
        return [Check("ok", f"{self.address()} answers{signed_in}.")]


class _Refused(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class _Conversation(smtplib.SMTP):
    """Drives each command itself, because smtplib's errors do not say how far it got."""

    def __init__(self, settings: Smtp, deadline: Deadline) -> None:
        self.settings, self.deadline = settings, deadline
        self.stage = Stage.CONNECTING
        self._held = ExitStack()
        # The default asks DNS for this machine's name, outside any deadline.
        super().__init__(local_hostname=socket.gethostname())
        self._host = settings.host

    def open(self) -> None:
        settings = self.settings
        self.sock = socket.create_connection((settings.host, settings.port), self.deadline.check())
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._held.enter_context(self.deadline.enforced_on(self.sock))
        if settings.security == "tls":
            context = tls_context(settings.ca_file)
            self.sock = context.wrap_socket(self.sock, server_hostname=settings.host)
        self._expect(2, self.getreply(), "the connection")
        self._greet()
        if settings.security == "starttls":
            self._require("starttls")
            self.starttls(context=tls_context(settings.ca_file))
            self._greet()
        if settings.username and settings.password_env:
            self.stage = Stage.SIGNING_IN
            self._sign_in(settings.username, secret(settings.password_env))

    def deliver(self, email: Email, message: bytes) -> Verdict:
        self.stage = Stage.ENVELOPE
        options = f" SIZE={len(message)}" if self.has_extn("size") else ""
        if not (message.isascii() and "".join(email.recipients).isascii()):
            self._require("smtputf8")
            self.command_encoding = "utf-8"
            options += " SMTPUTF8 BODY=8BITMIME"
        self._expect(2, self.docmd(f"MAIL FROM:<{email.sender.mailbox}>{options}"), "the sender")
        refused = self._name_recipients(email.recipients)
        self._expect(3, self.docmd("DATA"), "the message")
        self.stage = Stage.SENDING
        self.send(re.sub(rb"(?m)^\.", b"..", message.removesuffix(b"\r\n")) + b"\r\n")
        # The dot goes by itself, so that a failure before it is proof that nothing was taken.
        self.deadline.check()
        self.stage = Stage.AWAITING_REPLY
        self.send(b".\r\n")
        code, text = self.getreply()
        reply = text.decode(errors="replace")
        if 200 <= code < 300:
            queue_id = _QUEUE_ID.search(reply)
            return Verdict.accepted(
                status=code,
                reply=reply,
                provider_id=queue_id[1] if queue_id else "",
                refused_recipients=refused,
            )
        if 400 <= code < 600:
            self.stage = Stage.ANSWERED
            return self._refusal((code, text), "the message")
        return Verdict.unknown(self.stage, reply=reply, error="The server's reply made no sense.")

    def ended_by(self, error: Exception) -> Verdict:
        if isinstance(error, _Refused):
            return error.verdict
        why = "it timed out" if self.deadline.has_passed else describe(error)
        if self.stage == Stage.AWAITING_REPLY:
            return Verdict.unknown(self.stage, error=f"No answer came: {why}.")
        return Verdict.refused(self.stage, temporary=True, error=f"Nothing was sent: {why}.")

    def close(self) -> None:
        sock, self.sock = self.sock, None
        if sock:
            # A courtesy that is not waited for. Mid-message it would be taken for text.
            with suppress(OSError):
                if self.stage != Stage.SENDING:
                    sock.settimeout(0)
                    sock.send(b"QUIT\r\n")
            sock.close()
        super().close()
        self._held.close()

    def _greet(self) -> None:
        reply = self.ehlo()
        self._expect(2, self.helo() if reply[0] >= 500 else reply, "the greeting")

    def _sign_in(self, username: str, password: str) -> None:
        self._require("auth")
        if "PLAIN" in self.esmtp_features["auth"].upper().split():
            # smtplib's own sign-in cannot send a password that is not ASCII.
            credentials = base64.b64encode(f"\0{username}\0{password}".encode()).decode()
            reply = self.docmd("AUTH", f"PLAIN {credentials}")
        else:
            try:
                reply = self.login(username, password)
            except smtplib.SMTPAuthenticationError as error:
                reply = (error.smtp_code, b"Authentication failed")
        self._expect(2, reply, "the sign-in")

    def _name_recipients(self, recipients: list[str]) -> dict[str, str]:
        refused = {}
        for recipient in recipients:
            reply = self.docmd(f"RCPT TO:<{recipient}>")
            if reply[0] == 421 or not 200 <= reply[0] < 600:
                raise _Refused(self._refusal(reply, "the recipients"))
            if reply[0] >= 300:
                refused[recipient] = reply
        named = {
            r: f"{code} {text.decode(errors='replace')}" for r, (code, text) in refused.items()
        }
        if len(refused) == len(recipients):
            # If any refusal is temporary, a later attempt may still reach that recipient.
            verdict = self._refusal(min(refused.values()), "every recipient")
            raise _Refused(verdict.but(refused_recipients=named))
        return named

    def _require(self, extension: str) -> None:
        if not self.has_extn(extension):
            error = f"Nothing was sent: the server does not offer {extension.upper()}."
            raise _Refused(Verdict.refused(self.stage, error=error))

    def _expect(self, first_digit: int, reply: tuple[int, bytes], what: str) -> None:
        if reply[0] // 100 != first_digit:
            raise _Refused(self._refusal(reply, what))

    def _refusal(self, reply: tuple[int, bytes], what: str) -> Verdict:
        code, text = reply
        return Verdict.refused(
            self.stage,
            temporary=not 500 <= code < 600,
            status=code if code > 0 else None,
            reply=text.decode(errors="replace"),
            error=f"The server refused {what}" + (f" with {code}." if code > 0 else "."),
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


PROVIDER = Smtp
