import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from console.accounts import strength
from console.config import file as config_file
from console.management import base
from console.runtime import schema
from ledger.errors import Invalid


class Command(base.Command):
    help = "Create or update people, services and channels. All or nothing, and safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a TOML file")
        parser.add_argument(
            "--skip-secret-check",
            action="store_true",
            help="for when channels' secrets are set only where the server runs",
        )

    def handle(self, *, file: Path, skip_secret_check: bool, **_: Any) -> None:
        try:
            configuration = config_file.read(file)
            schema.migrate()
            config_file.apply(configuration, check_secrets=not skip_secret_check)
        except Invalid as error:
            raise CommandError(f"{file}: {error.message}") from None
        for person in configuration.people:
            password = os.environ.get(person.password_env or "")
            if password and (weakness := strength.weakness(password)):
                self.stderr.write(f"Warning: {person.username} has a weak password. {weakness}")
        counts = ", ".join(f"{table}: {len(specs)}" for table, specs in configuration)
        self.say(f"Applied {file} ({counts}).")
