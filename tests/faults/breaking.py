"""The processes of a fault run, and what can be done to them."""

import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import psycopg
import redis

from tests.support import brokers
from tests.support.processes import ROOT
from tests.support.server import free_port

# Longer than a lease.
FREEZE_SECONDS = 4
BROKER_STOP_SECONDS = 2


def faults(parts):
    return [
        *((verb, part) for verb in ("kill", "freeze") for part in parts),
        ("crash", "database"),
        ("empty", "broker"),
        ("stop", "broker"),
    ]


class Redis(ExitStack):
    """It saves nothing, so a stop empties it too."""

    name = "Redis"

    def __init__(self, installed, _):
        super().__init__()
        self.port, self.folder, self.due_at = free_port(), installed.folder, 0
        installed.env["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{self.port}"

    def connect(self):
        self._start()
        return redis.Redis(port=self.port, host="127.0.0.1")

    def empty(self):
        with self.connect() as broker:
            broker.flushall()

    def stop(self):
        self.close()
        self.due_at = time.monotonic() + BROKER_STOP_SECONDS

    def tend(self):
        if time.monotonic() > (self.due_at or 0):
            self._start()

    def _start(self):
        if self.due_at is not None:
            self.enter_context(brokers.redis(self.port, self.folder))
            self.due_at = None


class Postgres(ExitStack):
    """The default broker: a table in the ledger's database. A lock on it stands for a stop."""

    name = "PostgreSQL"

    def __init__(self, _, cluster):
        super().__init__()
        self.cluster = cluster

    def empty(self):
        with self.cluster.sql() as sql:
            sql.execute("DELETE FROM pgmq.q_onceward")

    def stop(self):
        def hold():
            with suppress(psycopg.OperationalError), self.cluster.sql() as sql:
                sql.execute(f"LOCK pgmq.q_onceward; SELECT pg_sleep({BROKER_STOP_SECONDS})")

        threading.Thread(target=hold, daemon=True).start()

    def tend(self):
        pass


BROKERS = {"postgresql": Postgres, "redis": Redis}


class System(ExitStack):
    def __init__(self, commands, installed, cluster, broker):
        super().__init__()
        self.commands, self.installed, self.cluster = commands, installed, cluster
        self.broker, self.processes, self.gave_up = broker, {}, []
        self.log = self.enter_context(installed.log.open("a"))
        self.callback(lambda: [self._end(part) for part in self.processes])

    def start(self):
        self.broker.tend()
        for part in self.commands:
            self._start(part)

    def kill(self, part):
        self._end(part)
        self._start(part)

    def freeze(self, part):
        _signal(self.processes[part], signal.SIGSTOP)
        thaw = threading.Timer(FREEZE_SECONDS, _signal, [self.processes[part], signal.SIGCONT])
        thaw.start()
        self.callback(thaw.cancel)

    def crash(self, _):
        self.cluster.crash()
        self.cluster.start()

    def empty(self, _):
        self.broker.empty()

    def stop(self, _):
        self.broker.stop()

    def restart_the_dead(self):
        """As a process manager would."""
        self.broker.tend()
        for part, process in self.processes.items():
            if process.poll() is not None:
                self.gave_up.append(part)
                self._start(part)

    def _start(self, part):
        self.processes[part] = subprocess.Popen(
            self.commands[part],
            env=self.installed.env,
            cwd=ROOT,
            stdout=self.log,
            stderr=self.log,
            start_new_session=True,
        )

    def _end(self, part):
        _signal(self.processes[part], signal.SIGKILL)
        self.processes[part].wait()


def _signal(process, number):
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
