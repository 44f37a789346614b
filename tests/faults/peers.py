"""Plain Celery as the subject of a fault run, with early and with late acknowledgement."""

import re
import sys
import threading
from contextlib import ExitStack

import httpx

from tests.faults import callers, judge, mix, plain_celery, providers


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

    def prepare(self, host, seed, rounds):
        self.providers = {"plain": providers.Provider(seed, on_first_try=rounds.note_first_try)}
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
        meant = {action: 1 for call in calls for action in call.actions}
        # A failure that is written down counts as having an owner.
        found = {n: [judge.Row(str(n), state, is_owned=state == "failed")] for n, state in rows}
        return found, judge.Witness(meant)

    def more(self, sql, rows, log, lines):
        done = {seen.action for seen in log if seen.effect}
        lost = [n for n in self.dropped - done if not rows[n][0].is_owned]
        lines[mix.DEFAULT][judge.DROPPED] = len(lost)
        return {}

    def everything_about(self, sql, row):
        return {"row": sql.execute("SELECT * FROM action WHERE id = %s", [row]).fetchone()}


class LateCelery(PlainCelery):
    name = "Celery, `acks_late`"
    ENVIRONMENT = {**PlainCelery.ENVIRONMENT, "ACKS_LATE": "1"}
