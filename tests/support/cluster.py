"""An outside PostgreSQL, on a loopback port and behind a password."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from console.runtime import binaries
from tests.support.server import free_port
from tests.support.waiting import eventually

PASSWORD = "the-owners-password"


class Cluster:
    def __init__(self, standby_of=None):
        self.port, self.programs, self._primary = free_port(), binaries.find(None), standby_of
        self.folder = Path(tempfile.mkdtemp(prefix="onceward-cluster-"))
        self.data = self.folder / "data"
        self.url = f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        if user := binaries.account():
            os.chown(self.folder, user.pw_uid, user.pw_gid)

    def run(self, program, *arguments, check=True):
        with (self.folder / "output").open("a") as output:
            command = [self.programs / program, "-D", self.data, *arguments]
            options = binaries.as_server_account()
            subprocess.run(command, stdout=output, stderr=output, check=check, **options)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=300"
        self.run("pg_ctl", "start", "-o", options, "-l", self.folder / "log")

    def crash(self):
        """No checkpoint and no goodbye, so the next start has to recover."""
        self.run("pg_ctl", "stop", "-m", "immediate", check=False)

    def sql(self):
        return psycopg.connect(self.url, autocommit=True)

    def set(self, **settings):
        """Returns once new connections have them."""
        with self.sql() as sql:
            for name, value in settings.items():
                sql.execute(f"ALTER SYSTEM SET {name} = '{value}'")
            sql.execute("SELECT pg_reload_conf()")
            for name, value in settings.items():
                eventually(lambda n=name, v=value: sql.execute(f"SHOW {n}").fetchone() == (v,))

    def __enter__(self):
        if self._primary:
            self.run("pg_basebackup", "-R", "-c", "fast", "-d", self._primary.url)
        else:
            (password := self.folder / "password").write_text(PASSWORD)
            password.chmod(0o644)
            arguments = ["-U", "owner", "-E", "UTF8", "--locale=C.UTF-8", "-A", "scram-sha-256"]
            self.run("initdb", *arguments, "--no-sync", f"--pwfile={password}")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)
