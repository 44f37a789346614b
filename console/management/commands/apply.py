import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from console.accounts import leaving, strength
from console.config import file as config_file
from console.config.specs import Configuration
from console.management import base
from console.runtime import schema
from ledger.errors import Invalid
from reconciliation import retention


class Command(base.Command):
    help = "Create or update people, services and channels. All or nothing, and safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a TOML file")
        parser.add_argument(
            "--skip-secret-check",
            action="store_true",
            help="for when channels' secrets are set only where the server runs",
        )
        parser.add_argument("--dry-run", action="store_true", help="check it, and save nothing")
        parser.add_argument(
            "--yes", action="store_true", help="do not ask before content is erased"
        )

    def handle(
        self,
        *,
        file: Path,
        skip_secret_check: bool,
        dry_run: bool = False,
        yes: bool = False,
        **_: Any,
    ) -> None:
        try:
            configuration = config_file.read(file)
            schema.migrate()
            self._say_what_is_erased(configuration, may_ask=not (yes or dry_run))
            with transaction.atomic():
                config_file.apply(configuration, check_secrets=not skip_secret_check)
                warnings = list(_warnings(configuration))
                transaction.set_rollback(dry_run)
        except Invalid as error:
            raise CommandError(f"{file}: {error.message}") from None
        for warning in warnings:
            self.stderr.write(f"Warning: {warning}")
        counts = ", ".join(f"{table}: {len(specs)}" for table, specs in configuration)
        self.say(f"{'Would apply' if dry_run else 'Applied'} {file} ({counts}).")

    def _say_what_is_erased(self, configuration: Configuration, *, may_ask: bool) -> None:
        rows = 0
        for spec in configuration.services:
            if shorter := retention.shortening(spec.name, spec.content_retention, spec.legal_hold):
                self.say(shorter.words)
                rows += shorter.rows
        if rows and may_ask and sys.stdin and sys.stdin.isatty():
            self.say("Type yes to go on.")
            if sys.stdin.readline().strip().lower() != "yes":
                raise CommandError("Nothing was saved.")


def _warnings(applied: Configuration) -> Iterator[str]:
    for person in applied.people:
        password = config_file.password_of(person)
        if password and (weakness := strength.weakness(password)):
            yield f"{person.username} has a weak password. {weakness}"
    for service in leaving.ownerless():
        yield (
            f"{service} has no active owner, so nobody can approve its requests or take its "
            "escalated cases. Give it one."
        )
