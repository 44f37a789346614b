"""The processes of a fault run, and what can be done to them."""

import os
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import redis

from tests.support import brokers
from tests.support.processes import ROOT

PARTS = ("web", "worker 1", "worker 2", "schedule")
FAULTS = [
    *((verb, part) for verb in ("kill", "freeze") for part in PARTS),
    ("crash", "database"),
    ("empty", "broker"),
    ("stop", "broker"),
]
# Longer than a lease.
FREEZE_SECONDS = 4
BROKER_STOP_SECONDS = 2


class System(ExitStack):
    def __init__(self, commands, installed, cluster, broker_port):
        super().__init__()
        self.commands, self.installed, self.cluster = commands, installed, cluster
        self.broker_port, self.processes = broker_port, {}
        self.broker = self.enter_context(ExitStack())
        self.broker_due_at = 0
        self.log = self.enter_context(installed.log.open("a"))
        self.callback(lambda: [self._end(part) for part in self.processes])

    def start(self):
        self._start_broker()
        for part in PARTS:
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
        self._start_broker()
        with redis.Redis(port=self.broker_port, host="127.0.0.1") as broker:
            broker.flushall()

    def stop(self, _):
        self.broker.close()
        self.broker_due_at = time.monotonic() + BROKER_STOP_SECONDS

    def restart_the_dead(self):
        """As a process manager would. Returns how many had ended by themselves."""
        if time.monotonic() > (self.broker_due_at or 0):
            self._start_broker()
        dead = [part for part, process in self.processes.items() if process.poll() is not None]
        for part in dead:
            self._start(part)
        return len(dead)

    def _start_broker(self):
        if self.broker_due_at is not None:
            self.broker.enter_context(brokers.redis(self.broker_port, self.installed.folder))
            self.broker_due_at = None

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
