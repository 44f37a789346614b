"""One conversation with a mail server, and how far it got."""

import base64
import re
import smtplib
import socket
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from ledger.providers.kit.email import headers, xoauth2
from ledger.providers.kit.email.mail import Email
from ledger.providers.kit.email.raw import RawEmail
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.transport.network import describe, dial, tls_context
from ledger.providers.kit.verdict import Stage, Verdict

_FULL_NAME = re.compile(r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+")
_QUEUE_ID = re.compile(r"(?:queued as|\bid=) ?<?([\w.@-]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    security: str
    ca_file: str | None
    ehlo_name: str | None
    username: str | None
    password: str | None = field(repr=False)
    oauth: xoauth2.Client | None


class _Refused(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Conversation(smtplib.SMTP):
    """Drives each command itself, because smtplib's errors do not say how far it got."""

    def __init__(self, settings: Server, deadline: Deadline) -> None:
        self.settings, self.deadline = settings, deadline
        self.stage = Stage.CONNECTING
        self._held = ExitStack()
        # The default asks DNS for this machine's name, outside any deadline.
        super().__init__(local_hostname=socket.gethostname())
        self._host = settings.host

    def open(self) -> None:
        settings, oauth = self.settings, self.settings.oauth
        token = oauth.token(self.deadline) if oauth else ""
        self.sock = dial(settings.host, settings.port, self.deadline)
        self.local_hostname = settings.ehlo_name or _own_name(self.sock)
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
        if settings.username and oauth:
            self.stage = Stage.SIGNING_IN
            self._sign_in_with_token(settings.username, token, oauth)
        elif settings.username and settings.password:
            self.stage = Stage.SIGNING_IN
            self._sign_in(settings.username, settings.password)

    def deliver(self, email: Email | RawEmail, message: bytes, will_retry: bool) -> Verdict:
        self.stage = Stage.ENVELOPE
        options = f" SIZE={len(message)}" if self.has_extn("size") else ""
        envelope = "".join([email.envelope_sender, *email.recipients])
        if not envelope.isascii() or _is_international(headers.split(message)[0]):
            self._require("smtputf8")
            self.command_encoding = "utf-8"
            options += " SMTPUTF8 BODY=8BITMIME"
        elif not message.isascii() and self.has_extn("8bitmime"):
            options += " BODY=8BITMIME"
        self._expect(2, self.docmd(f"MAIL FROM:<{email.envelope_sender}>{options}"), "the sender")
        refused = self._name_recipients(email.recipients, will_retry)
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
        if isinstance(error, xoauth2.NoToken):
            return Verdict.refused(self.stage, temporary=True, error=f"Nothing was sent: {error}.")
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

    def _sign_in_with_token(self, username: str, token: str, oauth: xoauth2.Client) -> None:
        self._require("auth")
        if "XOAUTH2" not in self.esmtp_features["auth"].upper().split():
            self._require("xoauth2")
        credentials = f"user={username}\x01auth=Bearer {token}\x01\x01"
        # On a line of its own, because a token is longer than a command may be.
        code, text = self.docmd("AUTH", "XOAUTH2")
        if code == 334:
            code, text = self.docmd(base64.b64encode(credentials.encode()).decode())
        if code == 334:
            # The server has said why it refuses, and waits for an empty answer.
            code, text = self.docmd("")
        if code != 235:
            # The token may have been revoked, so the next attempt gets a new one.
            oauth.forget()
            said = text.replace(token.encode(), b"[secret]")
            raise _Refused(self._refusal((code, said), "the sign-in").but(temporary=True))

    def _name_recipients(self, recipients: list[str], will_retry: bool) -> dict[str, str]:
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
        # Old servers say 552 for "too many recipients", so it counts as 452 (RFC 5321, 4.5.3.1.10).
        deferred = [reply for reply in refused.values() if reply[0] // 100 == 4 or reply[0] == 552]
        if len(refused) == len(recipients):
            # If any refusal is temporary, a later attempt may still reach that recipient.
            verdict = self._refusal(min(deferred or refused.values()), "every recipient")
            is_temporary = verdict.temporary or bool(deferred)
            raise _Refused(verdict.but(refused_recipients=named, temporary=is_temporary))
        if deferred and will_retry:
            # Once any recipient has it the row is accepted, and is never sent again. So all wait.
            raise _Refused(self._refusal(deferred[0], "a recipient for now").but(temporary=True))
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


def _own_name(connected: socket.socket) -> str:
    """Strict servers refuse a short name, such as a container's. RFC 5321 then wants an address."""
    if _FULL_NAME.fullmatch(name := socket.gethostname()):
        return name
    address = connected.getsockname()[0].partition("%")[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _is_international(head: bytes) -> bool:
    """Headers in some older 8-bit charset are not what SMTPUTF8 announces."""
    return not head.isascii() and head.decode(errors="ignore").encode() == head
