"""The demo's provider: a mail server, HTTP endpoints and an inbox page, all on loopback."""

import asyncio
import json
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from console.demo.inbox import Fault, Inbox, Received

LOOPBACK = "127.0.0.1"
INBOX_SHOWS = 200


@dataclass(frozen=True)
class DemoProvider:
    inbox: Inbox
    url: str
    smtp_port: int


@contextmanager
def running(preferred_port: int) -> Iterator[DemoProvider]:
    inbox = Inbox()
    try:
        web = _WebServer(preferred_port, inbox)
    except (OSError, OverflowError):
        web = _WebServer(0, inbox)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    with socket.create_server((LOOPBACK, 0)) as free:
        smtp_port = free.getsockname()[1]
    mail = Controller(_Mail(inbox), hostname=LOOPBACK, port=smtp_port, server_hostname="demo")
    mail.start()
    try:
        yield DemoProvider(inbox, f"http://{LOOPBACK}:{web.server_port}", smtp_port)
    finally:
        inbox.closing.set()
        mail.stop()
        web.shutdown()


class _Mail:
    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox

    async def handle_RCPT(self, _: Any, __: Any, envelope: Any, address: str, ___: Any) -> str:
        if address.startswith("nobody@"):
            return "550 5.1.1 No such mailbox"
        if address.startswith("full@"):
            return "452 4.2.2 Mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: Any, _: Any, envelope: Any) -> str:
        fault = self.inbox.next_fault()
        if fault != Fault.LOSE_REQUEST:
            message = message_from_bytes(envelope.content, policy=policy.default)
            to, intent_id = ", ".join(envelope.rcpt_tos), message.get("Onceward-Intent-Id", "")
            received = self.inbox.take("mail", str(intent_id), to, str(message["Subject"]), fault)
            if fault is None:
                return f"250 OK queued as {received.id}"
        # Silence until the sender gives up, which cancels this.
        await asyncio.sleep(60)
        server.transport.close()
        return ""


class _WebServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, port: int, inbox: Inbox) -> None:
        super().__init__((LOOPBACK, port), _Web)
        self.inbox = inbox
        self.by_key: dict[str, Received] = {}


class _Web(BaseHTTPRequestHandler):
    server: _WebServer

    def do_GET(self) -> None:
        inbox = self.server.inbox
        if self.path == "/console.css":
            self._answer(200, Path(str(finders.find("console.css"))).read_bytes(), "text/css")
            return
        if self.path == "/activity.csv":
            self._answer(200, inbox.export().encode(), "text/csv")
            return
        copies = Counter(received.intent_id for received in inbox.received)
        context = {
            "rows": [(r, copies[r.intent_id]) for r in reversed(inbox.received[-INBOX_SHOWS:])],
            "total": len(inbox.received),
            "duplicates": len(inbox.received) - len(copies),
            "losing": len(inbox.faults),
        }
        page = render_to_string("demo/inbox.html", context)
        self._answer(200, page.encode(), "text/html; charset=utf-8")

    def do_POST(self) -> None:
        inbox = self.server.inbox
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        if self.path == "/lose":
            inbox.faults.append(Fault.LOSE_ACKNOWLEDGEMENT)
            self._answer(303, b"The next acknowledgement will be lost.\n", "text/plain")
            return
        # Alerts arrive when they please, and must not use up a fault that was meant for a sample.
        fault = None if self.path == "/chat" else inbox.next_fault()
        if fault == Fault.HANG:
            inbox.closing.wait()
        if fault == Fault.REFUSE_UNHEARD:
            inbox.refused.append((datetime.now(UTC), self.headers.get("Onceward-Intent-Id", "")))
        if fault not in (None, Fault.LOSE_ACKNOWLEDGEMENT):
            return
        received = self._take(body, fault)
        if fault is None:
            self._answer(201, json.dumps({"id": received.id}).encode(), "application/json")

    def _take(self, body: bytes, fault: Fault | None) -> Received:
        inbox, key = self.server.inbox, self.headers.get("Idempotency-Key", "")
        with inbox.lock:
            # The other endpoints ignore keys.
            if self.path in ("/crm", "/orders") and key in self.server.by_key:
                return self.server.by_key[key]
            intent_id, summary = self.headers.get("Onceward-Intent-Id", ""), body[:200]
            received = inbox.take(
                "HTTP", intent_id, self.path, summary.decode(errors="replace"), fault
            )
            self.server.by_key[key] = received
            return received

    def _answer(self, status: int, body: bytes, content_type: str) -> None:
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            if status == 303:
                self.send_header("Location", "/")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The inbox is this provider's log."""
