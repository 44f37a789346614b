"""What a subject runs on: one PostgreSQL, one Redis and one provider, all on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import psutil
import urllib3

from tests.support import brokers
from tests.support.cluster import Cluster
from tests.support.processes import ROOT
from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually

GRANIAN = (sys.executable, "-m", "granian", "--http=1", "--no-log", "--backlog=4096")


class Rig(ExitStack):
    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
        self.cluster = self.enter_context(Cluster())
        port = free_port()
        self.enter_context(brokers.redis(port, self.folder))
        self.broker_url = f"redis://127.0.0.1:{port}"
        port = self.provider_port = free_port()
        provider = [sys.executable, "-m", "benchmark.provider", port]
        self.provider = self.enter_context(self.running(provider, os.environ))
        self.provider_url = f"http://127.0.0.1:{port}/"
        eventually(lambda: is_listening(port))
        return self

    def new_database(self) -> str:
        name = f"subject_{uuid4().hex}"
        with self.cluster.sql() as sql:
            sql.execute(f"CREATE DATABASE {name}")
        return f"{self.cluster.url.rpartition('/')[0]}/{name}"

    def effects(self) -> int:
        total, distinct = urllib3.request("GET", self.provider_url).json()
        if total != distinct:
            raise RuntimeError(f"The provider counted {total - distinct} duplicates.")
        return total

    def postmaster(self) -> psutil.Process:
        return psutil.Process(int((self.cluster.data / "postmaster.pid").read_text().split()[0]))

    def signal_database(self, number: int) -> None:
        """One by one, since each of PostgreSQL's processes leads a group of its own."""
        postmaster = self.postmaster()
        postmaster.send_signal(number)
        for process in postmaster.children():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    @contextmanager
    def running(
        self, command: Sequence[object], env: Mapping[str, str], **more: Any
    ) -> Iterator[psutil.Popen]:
        arguments = list(map(str, command))
        options = {"cwd": ROOT, "stdout": subprocess.DEVNULL, "start_new_session": True} | more
        with psutil.Popen(arguments, env=env, **options) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def cpu_seconds(*roots: psutil.Process) -> float:
    """Of these processes and all their descendants, living or dead."""
    total = 0.0
    for root in roots:
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total
