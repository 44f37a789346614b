"""What a fault run breaks. Each has its processes' commands, a way in, and its own account."""

import sys
from uuid import uuid4

import httpx

from tests.faults import plain_celery
from tests.faults.provider import TIMEOUT_SECONDS


class Onceward:
    name = "Onceward"
    UNFINISHED = "SELECT count(*) FROM ledger_intent WHERE state IN ('queued', 'in_flight')"
    ROWS = """
        SELECT key::int, state, c.owner_id IS NOT NULL AND c.closed_at IS NULL
        FROM ledger_intent i LEFT JOIN reconciliation_case c ON c.intent_id = i.id
    """

    def __init__(self, installed, cluster, provider):
        times = {"timeout": f"{TIMEOUT_SECONDS}s", "lease": "3s", "retry_delay": "1s"}
        installed.apply(
            {"name": "crm", "concurrency": 16, **times, "settings": {"url": provider.url}}
        )
        self.app = installed.client()
        self.app.timeout = 10
        self.commands = {
            "web": [*installed.program, "web", "--port", str(installed.port)],
            "worker 1": [*installed.program, "worker"],
            "worker 2": [*installed.program, "worker"],
            "schedule": [*installed.program, "schedule"],
        }

    def submit(self, actions):
        items = [{"key": str(n), "channel": "crm", "payload": {"action": n}} for n in actions]
        if len(items) == 1:
            return self.app.submit(**items[0], wait=False).is_success
        return self.app.post(f"/batches/{uuid4()}/items", json={"items": items}).is_success


class PlainCelery:
    name = "Celery with autoretry"
    UNFINISHED = "SELECT count(*) FROM action WHERE state IN ('new', 'queued')"
    ROWS = "SELECT id, state, false FROM action"

    def __init__(self, installed, cluster, provider):
        with cluster.sql() as sql:
            sql.execute(plain_celery.TABLE)
        installed.env |= {"PROVIDER_URL": provider.url, "C_FORCE_ROOT": "1"}
        installed.env.pop("DJANGO_SETTINGS_MODULE", None)
        self.app = httpx.Client(base_url=installed.url, timeout=10)
        celery = [sys.executable, "-m", "celery", "-A", plain_celery.__name__]
        worker = [*celery, "worker", "-c8", "--without-mingle", "--without-gossip"]
        self.commands = {
            "web": [sys.executable, "-m", plain_celery.__name__, str(installed.port)],
            "worker 1": worker,
            "worker 2": worker,
            "schedule": [*celery, "beat", "--scheduler", "celery.beat:Scheduler"],
        }

    def submit(self, actions):
        return self.app.post("/", json=list(actions)).is_success
