"""The commands of docker-compose.yml, as plain processes."""

import json
import os
import shutil
import smtplib
import ssl
import subprocess

import psycopg
import pytest

from tests.support.brokers import redis
from tests.support.cluster import PASSWORD, Cluster
from tests.support.endpoint import STALL
from tests.support.processes import ROOT, Installation
from tests.support.server import free_port, is_listening
from tests.support.waiting import eventually, program

pytestmark = pytest.mark.slow

SECRETS = {"POSTGRES_PASSWORD": PASSWORD, "ONCEWARD_ROLE_PASSWORD": "the-roles-password"}


def compose_config(folder, **secrets):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    command = [program("docker-compose"), "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **secrets}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_there_is_no_default_secret(tmp_path):
    for name, value in SECRETS.items():
        assert "set it in .env" in compose_config(tmp_path, **{name: value}).stderr


def test_the_services_work_under_a_role_that_cannot_go_around_the_triggers(
    tmp_path, provider, mail_server
):
    services, port = json.loads(compose_config(tmp_path, **SECRETS).stdout)["services"], free_port()
    with Cluster() as cluster, redis(port, tmp_path), Installation(tmp_path) as installed:
        usual, smtp_port = dict(installed.env), free_port()
        here = {"postgres:5432": f"127.0.0.1:{cluster.port}", "redis:6379": f"127.0.0.1:{port}"}
        here |= {"0.0.0.0": "127.0.0.1"}

        def local(text):
            for there, replacement in here.items():
                text = text.replace(there, replacement)
            return str({"8000": installed.port, "2525": smtp_port}.get(text, text))

        def command(name):
            service = services[name]
            installed.env = usual | {k: local(v) for k, v in service["environment"].items()}
            return map(local, service["command"])

        prepare = list(command("prepare"))
        installed.run(*prepare)
        assert "switch triggers off" in installed.run(*prepare[:-1], "owner", check=False).stderr
        installed.server = installed.start(*command("web"))
        installed.apply(
            {"name": "crm", "settings": {"url": provider.url}},
            {"name": "mail", "provider": "smtp", "settings": mail_server.settings},
        )
        installed.start(*command("smtp"))
        check = services["worker"]["healthcheck"]["test"][2:]
        assert "no sweep" in installed.run(*check, check=False).stderr
        workers = [installed.start(*command("worker")) for _ in range(2)]
        for _ in range(2):
            installed.start(*command("schedule"))
        app = installed.client()
        eventually(installed.answers)
        eventually(lambda: installed.run(*check, check=False).returncode == 0)
        app.reaches(app.submit("crm").json()["id"], "accepted")

        eventually(lambda: is_listening(smtp_port))
        with smtplib.SMTP("127.0.0.1", smtp_port, "test") as door:
            door.starttls(context=ssl.create_default_context(cafile=installed.home / "smtp.crt"))
            door.login("mail", app.token)
            door.sendmail("a@example.com", "b@example.com", "Subject: Hello\n\nHello.\n")
        assert len(eventually(lambda: mail_server.envelopes)) == 1

        provider.otherwise = STALL
        open_calls = [app.submit("crm", wait=False).json()["id"] for _ in range(4)]
        eventually(lambda: len(provider.effects) == 5)
        for worker in workers:
            worker.terminate()
        provider.release.set()
        for worker in workers:
            worker.wait()
        assert {app.row(intent)["state"] for intent in open_calls} == {"accepted"}
        assert "intact" in installed.run("audit", "verify").stdout

        with psycopg.connect(installed.env["DATABASE_URL"], autocommit=True) as runtime:
            for statement in (
                "ALTER TABLE ledger_intent DISABLE TRIGGER USER",
                "SET session_replication_role = replica",
                "DROP FUNCTION onceward_never CASCADE",
                "CREATE TEMP TABLE ledger_permit ()",
                "CREATE SCHEMA onceward",
                "TRUNCATE ledger_history",
            ):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    runtime.execute(statement)
