import time
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from onceward_client.clients import Client
from onceward_client.errors import OncewardError
from onceward_client.outbox import background, relaying
from onceward_client.outbox.models import Row, databases

PAUSE_SECONDS, PAUSE_AFTER_A_FAILURE = 1, 3


class Command(BaseCommand):
    help = "Hand over to Onceward whatever is left in the outbox."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="stop when nothing more can go")
        parser.add_argument("--refused", action="store_true", help="try the refused rows again")
        parser.add_argument("--database", action="append", help="default: each that has an outbox")

    def handle(self, *, once: bool, refused: bool, database: list[str] | None, **_: Any) -> None:
        aliases = database or databases()
        if unknown := set(aliases) - set(databases()):
            raise CommandError(f"The database {min(unknown)!r} has no outbox.")
        for alias in aliases if refused else ():
            Row.objects.using(alias).filter(state=Row.State.REFUSED).update(state=Row.State.WAITING)
        try:
            with relaying.client() as onceward, suppress(KeyboardInterrupt):
                if once:
                    self._pass(onceward, aliases, prunes=True)
                else:
                    self._for_ever(onceward, aliases)
        except OncewardError as error:
            raise CommandError(f"{error} The outbox keeps its rows.") from None

    def _for_ever(self, onceward: Client, aliases: list[str]) -> None:
        said, prune_at = "", 0.0
        while True:
            problem, prunes = "", time.monotonic() >= prune_at
            try:
                self._pass(onceward, aliases, prunes=prunes)
                prune_at = time.monotonic() + background.PRUNE_EVERY_SECONDS if prunes else prune_at
            except (OncewardError, DatabaseError) as error:
                problem = f"{error} The outbox keeps its rows."
            if problem and problem != said:
                self.stderr.write(problem)
            said = problem
            time.sleep(PAUSE_AFTER_A_FAILURE if problem else PAUSE_SECONDS)

    def _pass(self, onceward: Client, aliases: list[str], *, prunes: bool) -> None:
        if counts := relaying.relay(onceward, aliases):
            words = (f"{Row.State(state).label.capitalize()}: {n}." for state, n in counts.items())
            self.stdout.write(" ".join(words))
        for alias in aliases if prunes else ():
            relaying.prune(alias)
