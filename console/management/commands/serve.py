from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User

from console.doors import smtp, smtp_tls
from console.management import base
from console.runtime import database_checks, schema
from console.runtime.errors import StartupError
from console.runtime.supervisor import Supervisor, require_free_port
from ledger import db


class Command(base.Command):
    help = "Migrate, then run web, worker and schedule. SIGTERM finishes open calls first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_address(parser)
        parser.add_argument("--smtp-port", type=int, help="also take mail over SMTP on this port")

    def handle(self, *, host: str, port: int, smtp_port: int | None = None, **_: Any) -> None:
        host = require_free_port(host, port)
        if smtp_port is not None:
            if smtp_port == port:
                raise StartupError("--smtp-port must differ from --port")
            smtp.needs_tls(host, smtp_tls.context())
            require_free_port(host, smtp_port, "--smtp-port")
        with Supervisor(host, port, smtp_port) as supervisor:
            schema.migrate()
            database_checks.require()
            supervisor.begin_work()
            has_admin = User.objects.filter(is_superuser=True, is_active=True).exists()
            db.release()
            self.say(f"Onceward is at {supervisor.begin_web()}/")
            if not has_admin:
                self.say("There is no admin yet. Make one with: onceward admin create USERNAME")
            with database_checks.watched():
                supervisor.watch()
