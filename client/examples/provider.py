"""A stand-in provider for the manual's how-tos: python provider.py [HTTP_PORT SMTP_PORT]

It prints a line for each request or mail that it takes, so a duplicate would show as a second line.
If the content has the word `lose-reply`, it takes it and then hangs up without answering.
"""

import itertools
import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

numbers = itertools.count(1)


def take(what: str, content: bytes) -> str | None:
    """The id to answer with, or None if the reply is to be lost."""
    name, is_lost = f"item_{next(numbers)}", b"lose-reply" in content
    print(f"{name}: {what}{', reply lost' if is_lost else ''}", flush=True)
    return None if is_lost else name


class Web(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if name := take(f"POST {self.path}", body):
            reply = json.dumps({"id": name}).encode()
            self.send_response(201)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, format: str, *args: object) -> None:
        """`take` has printed it."""


class Mail(StreamRequestHandler):
    def handle(self) -> None:
        # Onceward says QUIT and leaves without waiting for the answer.
        with suppress(ConnectionError):
            self.converse()

    def converse(self) -> None:
        self.wfile.write(b"220 Ready\r\n")
        for line in self.rfile:
            command = line[:4].upper()
            if command == b"DATA":
                self.wfile.write(b"354 Go on\r\n")
                lines = itertools.takewhile(lambda text: text != b".\r\n", self.rfile)
                if not take("mail", b"".join(lines)):
                    return
            self.wfile.write(b"221 Bye\r\n" if command == b"QUIT" else b"250 OK\r\n")


class MailServer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


web_port, mail_port = map(int, sys.argv[1:] or (8001, 8025))
mail_server = MailServer(("127.0.0.1", mail_port), Mail)
threading.Thread(target=mail_server.serve_forever, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", web_port), Web).serve_forever()
