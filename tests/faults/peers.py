"""Plain Celery as the subject of a fault run, with early and with late acknowledgement."""

import re
import sys
import threading
from contextlib import ExitStack

import httpx

from tests.faults import callers, judge, plain_celery, providers


class PlainCelery(ExitStack):
    name = "Celery, early acknowledgement"
    BROKERS = ("redis",)
    PARTS = ("web", "worker 1", "worker 2", "schedule")
    SINGLES, BATCHES = {("single", "plain"): 20}, ("plain",)
    ENVIRONMENT = {"C_FORCE_ROOT": "1"}

    def __init__(self, installed, cluster, broker):
        super().__init__()
        self.installed, self.cluster, self.broker = installed, cluster, broker
        self.app = self.enter_context(
            httpx.Client(base_url=installed.url, timeout=30, trust_env=False)
        )
        self.stopping, self.dropped = threading.Event(), set()

    def prepare(self, host, seed, on_first_try):
        self.providers = {"plain": providers.Provider(seed, on_first_try=on_first_try)}
        with self.cluster.sql() as sql:
            sql.execute(plain_celery.TABLE)
        url = host.serve(self.providers["plain"].answer)
        self.installed.env |= {"PROVIDER_URL": url, **self.ENVIRONMENT}
        self.installed.env.pop("DJANGO_SETTINGS_MODULE", None)
        celery = [sys.executable, "-m", "celery", "-A", plain_celery.__name__]
        worker = [*celery, "worker", "-c8", "--without-mingle", "--without-gossip"]
        return {
            "web": [sys.executable, "-m", plain_celery.__name__, str(self.installed.port)],
            "worker 1": worker,
            "worker 2": worker,
            "schedule": [*celery, "beat", "--scheduler", "celery.beat:Scheduler"],
        }

    def begin(self):
        pass

    def call(self, call):
        callers.insist(lambda _: self.app.post("/", json=call.actions).is_success, self.stopping)

    def before(self, part):
        """No setting of Celery's saves what the broker itself drops, so that is counted apart."""
        if part == "broker":
            with self.broker.connect() as redis:
                held = redis.pipeline().lrange("celery", 0, -1).hvals("unacked").execute()
            self.dropped.update(map(int, re.findall(r'"argsrepr": ?"\((\d+),', str(held))))

    def unfinished(self, sql):
        query = "SELECT count(*) FROM action WHERE state IN ('new', 'queued')"
        return sql.execute(query).fetchone()[0]

    def account(self, sql, calls):
        rows = sql.execute("SELECT id, state FROM action")
        return {action: [judge.Row(str(action), state)] for action, state in rows}, judge.Witness()

    def more(self, sql, log, lines):
        return {"lines": {judge.DROPPED: len(self.dropped & set(lines[judge.LOST]))}}

    def everything_about(self, sql, row):
        return {"row": sql.execute("SELECT * FROM action WHERE id = %s", [row]).fetchone()}


class LateCelery(PlainCelery):
    name = "Celery, `acks_late`"
    ENVIRONMENT = {**PlainCelery.ENVIRONMENT, "ACKS_LATE": "1"}
