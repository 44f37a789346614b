"""Receive outcome callbacks, and act on each once: python receiver.py PORT

It needs the `standardwebhooks` package, and the signing secret in CALLBACK_SECRET.
"""

import os
import sqlite3
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

database = sqlite3.connect("outcomes.db")
database.execute("CREATE TABLE IF NOT EXISTS outcomes (id PRIMARY KEY, intent, state, version)")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            row = Webhook(os.environ["CALLBACK_SECRET"]).verify(body, dict(self.headers))["data"]
        except WebhookVerificationError:
            self.send_error(401)
            return
        # The id and your own change commit together, so a repeat finds the id and does nothing.
        with database:
            outcome = (self.headers["webhook-id"], row["id"], row["state"], row["version"])
            database.execute("INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?)", outcome)
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
