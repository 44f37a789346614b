"""Onceward and its peers, each with a database of its own, one web process and its workers."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg
import redis

from benchmark.rig import GRANIAN, Rig, cpu_seconds
from tests.support.processes import ROOT, Installation
from tests.support.waiting import eventually


class Subject:
    name: str
    # How many actions have no durable result yet.
    unfinished: str
    token = "none"
    commands: dict[str, list[list[object]]]

    def __init__(self, rig: Rig) -> None:
        self.rig, self.database_url = rig, rig.new_database()
        self.installed = Installation(
            Path(tempfile.mkdtemp(dir=rig.folder)),
            DATABASE_URL=self.database_url,
            CELERY_BROKER_URL=rig.broker_url,
        )
        self.processes: dict[str, list[psutil.Process]] = {}

    def bytes_stored(self) -> int:
        with self.sql() as sql:
            return sql.execute("SELECT pg_database_size(current_database())").fetchone()[0]

    def costs(self) -> dict[str, float]:
        """Running totals."""
        own = time.process_time()
        with self.sql() as sql:
            [log] = sql.execute("SELECT pg_current_wal_lsn() - '0/0'").fetchone()
        return {
            "Web, µs": 1e6 * cpu_seconds(*self.processes["web"]),
            "Workers, µs": 1e6 * cpu_seconds(*self.processes["workers"]),
            "PostgreSQL, µs": 1e6 * cpu_seconds(self.rig.postmaster()),
            "Provider and callers, µs": 1e6 * (cpu_seconds(self.rig.provider) + own),
            "Write-ahead log, bytes": float(log),
        }

    def drop(self) -> None:
        """So that vacuuming it takes nothing from the next subject."""
        with self.rig.cluster.sql() as sql:
            sql.execute(f"DROP DATABASE {self.database_url.rpartition('/')[2]} WITH (FORCE)")

    def settle(self) -> None:
        """Wait for any work that it does in the background."""

    def sql(self) -> psycopg.Connection:
        return psycopg.connect(self.database_url, autocommit=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        with redis.Redis.from_url(self.rig.broker_url) as broker:
            broker.flushall()
        with ExitStack() as stack:
            for part, commands in self.commands.items():
                self.processes[part] = [
                    stack.enter_context(self.rig.running(c, self.installed.env)) for c in commands
                ]
            eventually(self.installed.answers)
            yield


class Onceward(Subject):
    name = "Onceward"
    unfinished = """
        SELECT (SELECT count(*) FROM ledger_intent WHERE state = 'queued')
             + (SELECT count(*) FROM ledger_attempt WHERE ended_at IS NULL)
    """

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.set_concurrency(128)
        self.token = self.installed.token("--service", "quotes")
        program = self.installed.program
        self.commands = {
            "web": [[*program, "web", "--port", self.installed.port]],
            "workers": [[*program, "worker"]] * 2 + [[*program, "schedule"]],
        }

    def set_concurrency(self, calls: int) -> None:
        settings = {"url": self.rig.provider_url}
        self.installed.apply({"name": "crm", "concurrency": calls, "settings": settings})

    def settle(self) -> None:
        with self.sql() as sql:
            eventually(
                lambda: not sql.execute("SELECT FROM console_unsealed LIMIT 1").rowcount, 900
            )


class Peer(Subject):
    module: str
    workers: int
    concurrency: int

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        env, program = self.installed.env, [sys.executable, "-m", self.module]
        env.pop("DJANGO_SETTINGS_MODULE", None)
        env |= {"PROVIDER_URL": rig.provider_url, "CONCURRENCY": str(self.concurrency)}
        env |= {"C_FORCE_ROOT": "1", "PYTHONWARNINGS": "ignore"}
        subprocess.run([*program, "prepare"], env=env, cwd=ROOT, check=True)
        web = [*GRANIAN, "--interface=wsgi", "--blocking-threads=160", "--backpressure=4096"]
        self.commands = {
            "web": [[*web, f"--port={self.installed.port}", f"{self.module}:application"]],
            "workers": [[*program, "work"]] * self.workers,
        }


class Procrastinate(Peer):
    name, module = "Procrastinate", "benchmark.peers.with_procrastinate"
    workers, concurrency = 2, 8
    unfinished = "SELECT count(*) FROM procrastinate_jobs WHERE status IN ('todo', 'doing')"


class Dbos(Peer):
    name, module = "DBOS", "benchmark.peers.with_dbos"
    workers, concurrency = 3, 64
    unfinished = "SELECT count(*) FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"


class Celery(Peer):
    name, module = "Celery", "benchmark.peers.with_celery"
    workers, concurrency = 1, 4
    unfinished = "SELECT count(*) FROM action WHERE reply = ''"


PEERS = (Procrastinate, Dbos, Celery)
