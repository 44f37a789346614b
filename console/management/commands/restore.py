from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import call_command

from console.management import base
from console.runtime import dumps


class Command(base.Command):
    help = "Load a backup into an empty database. Channels start paused, and unsent rows in doubt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--nothing-lost",
            action="store_true",
            help="for a move: Onceward was stopped before the backup, and has not run since",
        )

    def handle(self, *, file: Path, nothing_lost: bool, **_: Any) -> None:
        dumps.load(file)
        # If this is interrupted, nothing is sent until `recover` has been run.
        kind = "--nothing-lost" if nothing_lost else "--restored"
        call_command("recover", kind, f"--reason=Restored from {file.name}.", stdout=self.stdout)
