"""A fake mail server that can fail at each stage of the protocol."""

import asyncio
import base64
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.server import free_port

DROP, STALL = "drop the connection", "say nothing"


class FakeMailServer:
    def __init__(self, **options):
        self.envelopes, self.greetings = [], []
        # By command, by recipient, or "." for the final dot: a reply line, DROP or STALL.
        self.faults = {}
        self.port = free_port()
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="fake", **options
        )

    @property
    def settings(self):
        return {"host": "127.0.0.1", "port": self.port, "security": "none"}

    @property
    def messages(self):
        return [
            message_from_bytes(e.original_content, policy=policy.SMTPUTF8) for e in self.envelopes
        ]

    async def _fault(self, server, *names):
        fault = next((self.faults[name] for name in names if name in self.faults), None)
        if fault == STALL:
            await asyncio.sleep(60)
        if fault == DROP:
            server.transport.abort()
        return fault

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from, envelope.mail_options = address, options
        self.greetings.append(session.host_name)
        return await self._fault(server, "MAIL") or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if fault := await self._fault(server, address, "RCPT"):
            return fault
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not self.faults.get(".", "").startswith(("4", "5")):
            self.envelopes.append(envelope)
        return await self._fault(server, ".") or f"250 OK queued as Q{len(self.envelopes)}"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()


def raw(data, to=("customer@example.com",), sender="quotes@example.com"):
    return {"raw": base64.b64encode(data).decode(), "from": sender, "to": list(to)}


def email(**changes):
    return {
        "from": "Quotes <quotes@example.com>",
        "to": ["customer@example.com"],
        "subject": "Your quote",
        "text": "Thank you.",
        **changes,
    }
