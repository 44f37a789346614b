"""One connection to the SMTP door: its limits, and the reply to each command."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, syntax

from console.doors import smtp_data, smtp_intake
from console.doors.smtp_intake import Login, NoLiveToken
from console.doors.smtp_replies import STOPPING, TOO_LARGE, TOO_SLOW, in_words, reply_for, reply_to
from ledger import db
from ledger.errors import Refusal
from ledger.providers.kit.email.addresses import parse_any_address

# aiosmtpd quotes lines that it does not understand, and one may be a password or part of a mail.
# A filter, since configuring the logs again would undo `disabled`.
logging.getLogger("mail.log").addFilter(lambda record: False)

# In base64, that is as much as the API takes.
MAX_MAIL_BYTES = 18 * 1024 * 1024
MAX_CONNECTIONS = 100
MAX_SIGN_INS = 3
SIGN_IN_SECONDS = 30
# For the next command, or for the whole of a mail.
COMMAND_SECONDS = 300

Result = TypeVar("Result")


@dataclass
class Door:
    """What the connections share."""

    name: str
    threads: Executor
    # Apart, so that a small mail never waits for a large one to be recorded.
    thread_for_large: Executor
    tls: ssl.SSLContext | None
    needs_tls: bool
    connections: set["Connection"] = field(default_factory=set)
    line_for_room: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_stopping: bool = False


class Connection(SMTP):
    # This sizes the connection's buffer. A mail's long lines are for its provider to judge.
    line_length_limit = smtp_data.PIECE_BYTES

    def __init__(self, door: Door) -> None:
        self.door = door
        self.is_recording = False
        self._unanswered_bytes = self._sign_ins = 0
        self._sign_in_timer: asyncio.TimerHandle | None = None
        super().__init__(
            _Commands(),
            hostname=door.name,
            ident="Onceward",
            data_size_limit=MAX_MAIL_BYTES,
            enable_SMTPUTF8=True,
            tls_context=door.tls,
            require_starttls=door.needs_tls,
            auth_require_tls=door.needs_tls,
            # This hook cannot wait, so it only hands the credentials on to `_sign_in`.
            authenticator=lambda *given: AuthResult(success=True, auth_data=given[-1]),
            timeout=COMMAND_SECONDS,
            loop=asyncio.get_running_loop(),
        )

    async def ask(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Database work, off the event loop."""

        def run() -> Result:
            try:
                return work(*arguments)
            finally:
                db.release()

        return await self.loop.run_in_executor(self.door.threads, run)

    def hang_up(self, reply: str) -> None:
        transport = self.transport
        if isinstance(transport, asyncio.WriteTransport) and not transport.is_closing():
            transport.write(f"{reply}\r\n".encode())
            transport.close()
            # Closing waits for the client to read, which it may never do.
            self.loop.call_later(1, (self._original_transport or transport).abort)  # type: ignore[attr-defined]

    async def _handle_client(self) -> None:
        if self.door.is_stopping:
            return self.hang_up(STOPPING)
        if len(self.door.connections) >= MAX_CONNECTIONS:
            return self.hang_up("421 4.7.0 Too many connections. Try again later")
        self.door.connections.add(self)
        self._sign_in_timer = self.loop.call_later(SIGN_IN_SECONDS, self._end_if_unknown)
        try:
            await super()._handle_client()
        except ConnectionError:
            pass
        finally:
            self._sign_in_timer.cancel()
            self.door.connections.discard(self)

    def _end_if_unknown(self) -> None:
        if not (self.session and self.session.authenticated):
            self.hang_up(TOO_SLOW)

    def _timeout_cb(self) -> None:
        self.hang_up(TOO_SLOW)

    def data_received(self, data: bytes) -> None:
        # A mail or a line that never ends would keep the event loop busy.
        self._unanswered_bytes += len(data)
        if self._unanswered_bytes > 3 * MAX_MAIL_BYTES:
            return self.hang_up(TOO_LARGE)
        super().data_received(data)

    async def push(self, status: Any) -> None:
        self._unanswered_bytes = 0
        await super().push(status)
        self.is_recording = False
        if self.door.is_stopping:
            self.hang_up(STOPPING)

    @syntax("DATA")
    async def smtp_DATA(self, arg: str) -> None:
        """aiosmtpd's own would keep every connection's mail in memory, line by line."""
        session, envelope, door = self.session, self.envelope, self.door
        if arg or not (session and envelope and envelope.rcpt_tos):
            # It has the words for each of these mistakes.
            await super().smtp_DATA(arg)
            return
        self._set_post_data_state()  # type: ignore[no-untyped-call]
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        arrival = smtp_data.IncomingMail(self._reader, MAX_MAIL_BYTES, door.line_for_room)
        try:
            await arrival.read()
        except TimeoutError:
            self.hang_up(TOO_SLOW)
            # Or the rest of the mail would be read as commands.
            raise ConnectionResetError from None
        self.is_recording = True
        self._reset_timeout()
        threads = door.thread_for_large if arrival.is_large else door.threads
        mail = cast(Login, session.auth_data), envelope, arrival
        await self.push(await asyncio.shield(self.loop.run_in_executor(threads, _record, *mail)))

    def _getparams(self, params: Sequence[str]) -> dict[str, str | bool] | None:
        # RFC 4954 has every server with AUTH take this parameter. aiosmtpd refuses it.
        return super()._getparams([each for each in params if not each.startswith("AUTH=")])

    async def auth_PLAIN(self, _: Any, args: list[str]) -> AuthResult:
        return await self._sign_in(await super().auth_PLAIN(_, args))

    async def auth_LOGIN(self, _: Any, args: list[str]) -> AuthResult:
        return await self._sign_in(await super().auth_LOGIN(_, args))

    async def _sign_in(self, given: AuthResult) -> AuthResult:
        if not (given.success and given.auth_data):
            return given
        login = Login(*(text.decode(errors="replace").strip() for text in given.auth_data))
        try:
            await self.ask(smtp_intake.most_recipients, login)
            return AuthResult(success=True, auth_data=login)
        except db.UNAVAILABLE:
            reply = "454 4.7.0 The ledger cannot be reached. Try again later"
        except NoLiveToken:
            reply = "535 5.7.8 The password must be a live Onceward token"
        except Refusal as refusal:
            reply = f"535 5.7.8 {in_words(refusal)}"
        self._sign_ins += 1
        if self._sign_ins >= MAX_SIGN_INS:
            self.hang_up(reply)
            return AuthResult(success=False)
        return AuthResult(success=False, handled=False, message=reply)


class _Commands:
    """aiosmtpd's hooks. Whatever they raise is answered by `handle_exception`."""

    most_recipients = 0

    async def handle_MAIL(
        self, server: Connection, session: Any, envelope: Envelope, address: str, _: Any
    ) -> str:
        if not session.authenticated:
            return "530 5.7.0 Sign in first, with a channel as username and a token as password"
        self.most_recipients = await server.ask(smtp_intake.most_recipients, session.auth_data)
        if address != "<>" and not _is_an_address(address):
            return "553 5.1.7 The sender is not an email address"
        envelope.mail_from = address
        return "250 2.1.0 OK"

    async def handle_RCPT(self, _: Any, __: Any, envelope: Envelope, address: str, ___: Any) -> str:
        if not _is_an_address(address):
            return "553 5.1.3 The recipient is not an email address"
        if len(envelope.rcpt_tos) >= self.most_recipients:
            return f"452 4.5.3 This channel takes {self.most_recipients} recipients for one mail"
        envelope.rcpt_tos.append(address)
        return "250 2.1.5 OK"

    async def handle_exception(self, error: Exception) -> str:
        return reply_to(error)


def _record(login: Login, envelope: Envelope, arrival: smtp_data.IncomingMail) -> str:
    """The reply. A mail keeps its room until this is over, even if its sender has gone."""
    try:
        sender, recipients = envelope.mail_from or "", envelope.rcpt_tos
        return reply_for(smtp_intake.record(login, sender, recipients, arrival.take()))
    except Exception as error:
        return reply_to(error)
    finally:
        db.release()
        arrival.close()


def _is_an_address(text: str) -> bool:
    try:
        parse_any_address(text)
    except ValueError:
        return False
    return True
