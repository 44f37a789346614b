import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from console.accounts import strength
from console.config import file as config_file
from console.config import staffing
from console.config.differences import Difference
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
            "--yes",
            action="store_true",
            help="do not ask before erasing content, or undoing an edit made in the browser",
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
            erases = self._say_what_is_erased(configuration)
            attempt = partial(_attempt, configuration, check_secrets=not skip_secret_check)
            outcome, is_saved = attempt(
                lambda undone: not dry_run and (yes or not (undone or erases))
            )
            for difference in outcome.differences:
                self.say(str(difference))
            for warning in outcome.warnings:
                self.stderr.write(f"Warning: {warning}")
            if not (is_saved or dry_run):
                # The first attempt was rolled back, so that no lock waits for the answer.
                self._ask(agreed := _undone(outcome))
                if not attempt(lambda undone: undone <= agreed)[1]:
                    raise CommandError("There was another edit meanwhile. Nothing was saved.")
        except Invalid as error:
            raise CommandError(f"{file}: {error.message}") from None
        counts = ", ".join(f"{table}: {len(specs)}" for table, specs in configuration)
        self.say(f"{'Would apply' if dry_run else 'Applied'} {file} ({counts}).")

    def _say_what_is_erased(self, configuration: Configuration) -> bool:
        rows = 0
        for spec in configuration.services:
            if shorter := retention.shortening(spec.name, spec.content_retention, spec.legal_hold):
                self.say(shorter.words)
                rows += shorter.rows
        return rows > 0

    def _ask(self, undone: set[Difference]) -> None:
        if not (_has_terminal() or undone):
            raise CommandError("Nothing was saved, because it erases content. Pass --yes to agree.")
        if not _has_terminal():
            raise CommandError(
                "Nothing was saved, because this file undoes edits made in the browser: "
                f"{'; '.join(sorted(each.words for each in undone)[:5])}. "
                "Put those edits in the file, or pass --yes to undo them."
            )
        self.say("Type yes to go on.")
        if sys.stdin.readline().strip().lower() != "yes":
            raise CommandError("Nothing was saved.")


@transaction.atomic
def _attempt(
    configuration: Configuration,
    may_save: Callable[[set[Difference]], bool],
    *,
    check_secrets: bool,
) -> tuple[config_file.Outcome, bool]:
    """`may_save` is given the changes that undo an edit. If it says no, all is rolled back."""
    outcome = config_file.apply(configuration, check_secrets=check_secrets)
    warnings = list(dict.fromkeys([*outcome.warnings, *_warnings(configuration)]))
    is_saved = may_save(_undone(outcome))
    transaction.set_rollback(not is_saved)
    return outcome._replace(warnings=warnings), is_saved


def _undone(outcome: config_file.Outcome) -> set[Difference]:
    return {difference for difference in outcome.differences if difference.undoes}


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _warnings(applied: Configuration) -> Iterator[str]:
    for person in applied.people:
        password = config_file.password_of(person)
        if password and (weakness := strength.weakness(password)):
            yield f"{person.username} has a weak password. {weakness}"
    for team in staffing.short():
        yield team.shortfall
