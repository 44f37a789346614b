"""The product as its users run it: real commands and real processes in a home of their own."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import httpx
import psutil
import psycopg

from console.runtime import postgres
from tests.support.factories import PASSWORD
from tests.support.server import free_port
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
CHECKOUT = (sys.executable, ROOT / "manage.py")

PEOPLE = """
people = [
  { username = "support1" },
  { username = "support2" },
  { username = "owner1" },
  { username = "admin1", admin = true },
]
services = [{ name = "quotes", support = ["support1", "support2"], owners = ["owner1"] }]
"""
# Not by default, because a real password's hash takes a third of a second.
WITH_PASSWORDS = PEOPLE.replace("{ username", '{ password_env = "TEST_PASSWORD", username')


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value)


@cache
def _migrated_database():
    folder = Path(tempfile.mkdtemp(prefix="onceward-migrated-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with Installation(folder) as installed:
        installed.run("prepare")
        # Each home makes its own, under its own key.
        with installed.database.in_use(), installed.sql() as sql:
            sql.execute("SET session_replication_role = replica; DELETE FROM ledger_contentkey")
    return installed.database.folder


class Installation:
    def __init__(self, folder, program=CHECKOUT, **environment):
        self.folder, self.program = folder, program
        self.as_user = {}
        self.home = folder / "home"
        self.env = {
            **os.environ,
            "ONCEWARD_HOME": str(self.home),
            "TEST_PASSWORD": PASSWORD,
            **environment,
        }
        # Each of the many processes would otherwise compile the same source.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "log"
        self.database = postgres.Server(self.home)
        self._started, self._clients = [], []

    def run(self, *arguments, check=True, typed=None):
        done = subprocess.run(
            [*self.program, *arguments],
            env=self.env,
            cwd=self.folder,
            **self.as_user,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, *channels, people=PEOPLE):
        defaults = {"service": "quotes", "provider": "http", "settle_time": "0s", "pause_after": 0}
        listed = ", ".join(toml({**defaults, **channel}) for channel in channels)
        (self.folder / "onceward.toml").write_text(f"{people}\nchannels = [{listed}]\n")
        # Copying takes a fraction of the time. The tests of `serve` and `demo` start from nothing.
        if self.program == CHECKOUT and not (self.home.exists() or "DATABASE_URL" in self.env):
            self.home.mkdir(mode=0o700)
            subprocess.run(["cp", "-a", _migrated_database(), self.home], check=True)
        self.run("apply", "onceward.toml")

    def start(self, *arguments):
        with self.log.open("a") as log:
            process = psutil.Popen(
                [*self.program, *arguments],
                env=self.env,
                cwd=self.folder,
                **self.as_user,
                stdout=log,
                stderr=log,
            )
        self._started.append(process)
        return process

    def serve(self, command="serve", *more):
        self.server = self.start(command, "--port", str(self.port), *more)
        eventually(self._is_up, 120)
        return self.server

    def _is_up(self):
        assert self.server.poll() is None, self.log.read_text()
        return self.answers()

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", verify=False).status_code == 200

    def child(self, command):
        return eventually(lambda: [c for c in self.server.children() if command in c.cmdline()])[0]

    def token(self, *holder):
        return self.run("token", "create", *holder).stdout.splitlines()[-1]

    def client(self, *holder, token=None):
        self._clients.append(
            Client(self.url, token or self.token(*holder or ("--service", "quotes")))
        )
        return self._clients[-1]

    @property
    def store_key(self):
        return (self.home / "secret_key").read_text().strip()

    def sql(self):
        host = str(self.database.sockets)
        return psycopg.connect(host=host, user="onceward", dbname="onceward", autocommit=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        if "postgres" not in member.name():
                            member.kill()
                process.wait()
        for home in (self.home, *self.home.glob("demos/*")):
            postgres.Server(home).stop()


class Client(httpx.Client):
    def __init__(self, url, token):
        self.token = token
        super().__init__(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=120,
            limits=httpx.Limits(max_connections=None),
        )

    def submit(self, channel, payload=None, *, key=None, wait=True, **fields):
        headers = {"Idempotency-Key": key or str(uuid4())}
        headers |= {} if wait else {"Prefer": "respond-async"}
        body = {"channel": channel, "payload": payload or {"n": 1}, **fields}
        return self.post("/intents", json=body, headers=headers)

    def row(self, intent_id):
        return self.get(f"/intents/{intent_id}").json()

    def reaches(self, intent_id, state):
        return eventually(lambda: (row := self.row(intent_id)).get("state") == state and row)
