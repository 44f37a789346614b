import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from console.management import base
from console.runtime import binaries, home, major_upgrade, postgres


class Command(base.Command):
    help = "Move the embedded database to a newer major version of PostgreSQL. Stop Onceward first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["upgrade"])
        parser.add_argument(
            "--to", type=int, metavar="MAJOR", help="default: the newest that is installed"
        )

    def handle(self, *, to: int | None, **_: Any) -> None:
        if not settings.EMBEDDED_DATABASE:
            raise CommandError("DATABASE_URL is set, and only the embedded database is upgraded.")
        server = postgres.Server(home.path())
        old, new = server.major(), binaries.newest_major() if to is None else to
        if old is None:
            raise CommandError("there is no embedded database here. Check ONCEWARD_HOME.")
        if to is not None and to < old:
            raise CommandError(f"the data is PostgreSQL {old}'s, which is newer than {to}.")
        if new <= old:
            self.say(f"The data is already PostgreSQL {old}'s. Nothing was changed.")
            return
        kept = major_upgrade.run(server, new)
        self.say(f"Moved the data from PostgreSQL {old} to {new}.")
        self.say(f"The old data holds payloads. Remove it once Onceward runs well: {kept}")
        if os.environ.get("ONCEWARD_POSTGRES_BIN"):
            self.say(f"Unset ONCEWARD_POSTGRES_BIN, which names the programs of {old}.")
