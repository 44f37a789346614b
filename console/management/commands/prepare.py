import os
from argparse import ArgumentParser
from typing import Any

from console.management import base
from console.runtime import database_checks, runtime_role, schema


class Command(base.Command):
    help = "Migrate, as the database's owner, and set up a role that cannot switch triggers off."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--role", help="made if it is missing, with the password in ONCEWARD_ROLE_PASSWORD"
        )

    def handle(self, *, role: str | None, **_: Any) -> None:
        schema.migrate()
        if role:
            runtime_role.prepare(role, os.environ.get("ONCEWARD_ROLE_PASSWORD", ""))
        database_checks.require()
        self.say("The database is ready.")
