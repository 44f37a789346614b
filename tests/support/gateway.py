from django.test import Client

from ledger import db
from tests.support.server import Reply, Server


class Gateway(Server):
    """The API, on a real socket."""

    def answer(self, request):
        names = ("Authorization", "Idempotency-Key", "Prefer", "Onceward-Request-Id")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        try:
            got = Client().generic(
                request.method, request.target, request.body, "application/json", headers=headers
            )
        finally:
            db.release()
        names = ("Content-Type", "Idempotent-Replayed", "Onceward-Request-Id")
        kept = {name: got[name] for name in names if name in got}
        return Reply(got.status_code, got.content, kept)
