from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import call_command

from console.management import base
from console.runtime import dumps
from ledger import secret_store
from ledger.models import Secret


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
        if closed := [each.name for each in Secret.objects.all() if not secret_store.opens(each)]:
            self.stderr.write(
                f"Warning: no key here opens these stored secrets: {', '.join(closed)}. A channel "
                "that needs one cannot send. Put back the earlier home's secret_key, or its "
                "ONCEWARD_STORE_KEY or ONCEWARD_SECRET_KEY, or set them again with `secret set`."
            )
