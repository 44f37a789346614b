"""Onceward and its peers, each with a database of its own, one web process and its workers."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import orjson
import psutil
import psycopg
import redis
from celery import Celery as CeleryApp
from kombu import Connection

from benchmark.rig import GRANIAN, Rig, cpu_seconds
from tests.support.processes import ROOT, Installation
from tests.support.waiting import eventually

ASK_AGAIN_SECONDS = 0.5


class Subject:
    name: str
    # How many actions have no durable result yet.
    unfinished: str
    token = "none"
    commands: dict[str, list[list[object]]] = {}
    # What `benchmark.caller` is to guard its calls with, if it is to run.
    guard = ""

    def __init__(self, rig: Rig, checkout: Path = ROOT) -> None:
        self.rig, self.database_url = rig, rig.new_database()
        self.installed = Installation(
            Path(tempfile.mkdtemp(dir=rig.folder)),
            (sys.executable, checkout / "manage.py"),
            DATABASE_URL=self.database_url,
            CELERY_BROKER_URL=rig.broker_url,
            PROVIDER_URL=rig.provider_url,
            PYTHONPATH=f"{checkout}{os.pathsep}{checkout / 'client/src'}",
        )
        self.processes: dict[str, list[psutil.Popen]] = {}
        self._watching: psycopg.Connection | None = None

    def ask(self, query: str) -> Any:
        """On a kept connection, because opening one would count among PostgreSQL's costs."""
        if self._watching is None or self._watching.closed:
            self._watching = self.sql()
        return self._watching.execute(query, prepare=False).fetchone()[0]

    def bytes_stored(self) -> int:
        return self.ask("SELECT pg_database_size(current_database())")

    def costs(self) -> dict[str, float]:
        """Running totals."""
        own = time.process_time()
        log = self.ask("SELECT pg_current_wal_lsn() - '0/0'")
        return {
            "Web, µs": 1e6 * cpu_seconds(*self.processes.get("web", [])),
            "Workers, µs": 1e6 * cpu_seconds(*self.processes.get("workers", [])),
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

    def suspend(self) -> None:
        """With its database, so that neither polling nor vacuuming runs in another's turn."""
        self._signal(signal.SIGSTOP)
        self.rig.signal_database(signal.SIGSTOP)

    def resume(self) -> None:
        self.rig.signal_database(signal.SIGCONT)
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for leaders in self.processes.values():
            for leader in leaders:
                os.killpg(leader.pid, number)

    def call_guarded(self, count: int, pause: float) -> list[float]:
        """Seconds for bare and guarded calls, in turn."""
        [caller] = self.processes["caller"]
        print([count, pause], file=caller.stdin, flush=True)
        if not (line := caller.stdout.readline()):
            raise RuntimeError(f"The caller of {self.name} has ended.")
        return orjson.loads(line)

    @contextmanager
    def running(self) -> Iterator[None]:
        with redis.Redis.from_url(self.rig.broker_url) as broker:
            broker.flushall()
        env = self.installed.env
        with ExitStack() as stack:
            stack.callback(lambda: self._watching and self._watching.close())
            for part, commands in self.commands.items():
                self.processes[part] = [
                    stack.enter_context(self.rig.running(c, env)) for c in commands
                ]
            if self.commands:
                eventually(self.installed.answers)
            if self.guard:
                command = [sys.executable, "-m", "benchmark.caller", self.guard]
                env = env | {"ONCEWARD_URL": self.installed.url, "ONCEWARD_TOKEN": self.token}
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                caller = stack.enter_context(self.rig.running(command, env, **pipes))
                self.processes["caller"] = [caller]
                self.call_guarded(20, 0)
            yield


class Onceward(Subject):
    name = "Onceward"
    reuses_connections = False
    unfinished = """
        SELECT (SELECT count(*) FROM ledger_intent WHERE state = 'queued')
             + (SELECT count(*) FROM ledger_attempt WHERE ended_at IS NULL)
    """
    # Each task, and the first row that waits for it.
    background = {
        "console.seal": "SELECT min(id) FROM console_unsealed",
        "ledger.index_search": """SELECT (
            SELECT intent_id FROM ledger_searchtext WHERE NOT is_indexed ORDER BY 1 LIMIT 1)""",
    }

    def __init__(self, rig: Rig, checkout: Path = ROOT) -> None:
        super().__init__(rig, checkout)
        # As under `serve`, and in docker-compose.yml.
        self.installed.env["ONCEWARD_SEND_FROM_WEB"] = "1"
        self.set_concurrency(128)
        self.token = self.installed.token("--service", "quotes")
        program = self.installed.program
        self.commands = {
            "web": [[*program, "web", "--port", self.installed.port]],
            "workers": [[*program, "worker"]] * 2 + [[*program, "schedule"]],
        }
        self._tasks = rig.enter_context(CeleryApp(fixups=[], set_as_current=False))

    def other_channels(self) -> list[dict[str, Any]]:
        return []

    def set_concurrency(self, calls: int) -> None:
        crm = {"name": "crm", "concurrency": calls, "settings": {"url": self.rig.provider_url}}
        crm |= {"reuse_connections": True} if self.reuses_connections else {}
        self.installed.apply(crm, *self.other_channels())

    def settle(self) -> None:
        """It asks for the tasks itself, since the schedule would take up to ten seconds to."""
        asked_at = 0.0

        def is_done() -> bool:
            nonlocal asked_at
            behind = [task for task, query in self.background.items() if self.ask(query)]
            if behind and time.monotonic() - asked_at > ASK_AGAIN_SECONDS:
                asked_at = time.monotonic()
                with Connection(self.rig.broker_url) as broker:
                    for task in behind:
                        self._tasks.send_task(task, queue="onceward", connection=broker)
            return not behind

        eventually(is_done, 900)


class EveryWayIn(Onceward):
    """With a channel for `/through/` and one for `once`."""

    guard = "onceward"

    def other_channels(self) -> list[dict[str, Any]]:
        settings = {"base_url": self.rig.provider_url.rstrip("/"), "allowed": ["POST /actions"]}
        return [
            {"name": "shop", "provider": "api", "settings": settings},
            {"name": "own", "provider": "caller"},
        ]


class Peer(Subject):
    module: str
    workers: int
    concurrency: int

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        env, program = self.installed.env, [sys.executable, "-m", self.module]
        env.pop("DJANGO_SETTINGS_MODULE", None)
        env |= {"CONCURRENCY": str(self.concurrency)}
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


class DbosInPlace(Subject):
    name, guard = "DBOS", "dbos"


class EffectLedger(Subject):
    name = guard = "effect-ledger"


PEERS = (Procrastinate, Dbos, Celery)
# The peers of `once`: libraries in the caller's process, with no servers but the database.
GUARDS = (DbosInPlace, EffectLedger)
