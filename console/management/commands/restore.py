import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import call_command

from console.audit import keys as audit_keys
from console.management import base
from console.runtime import dumps, home, key_files, postgres
from ledger import secret_store
from ledger.models import Secret


class Command(base.Command):
    help = "Load a backup into an empty database. Channels start paused, and unsent rows in doubt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--keys", type=Path, metavar="FILE", help="default: FILE.keys, if any")
        parser.add_argument(
            "--nothing-lost",
            action="store_true",
            help="for a move: Onceward was stopped before the backup, and has not run since",
        )

    def handle(self, *, file: Path, keys: Path | None, nothing_lost: bool, **_: Any) -> None:
        usual = key_files.beside(file)
        theirs = key_files.read(keys or usual) if keys or usual.exists() else None
        dumps.load(file, theirs.store_keys if theirs else ())
        if theirs and not key_files.adopt_audit_key(theirs):
            self.stderr.write(
                "Warning: another audit key signed this history. To verify it, add "
                f"{audit_keys.public_of(theirs.audit_key)} to ONCEWARD_AUDIT_OLD_KEYS."
            )
        if nothing_lost and os.environ.get("DATABASE_URL"):
            postgres.Server(home.path()).mark_as_moved()
        # If this is interrupted, nothing is sent until `recover` has been run.
        kind = "--nothing-lost" if nothing_lost else "--restored"
        call_command("recover", kind, f"--reason=Restored from {file.name}.", stdout=self.stdout)
        if closed := [each.name for each in Secret.objects.all() if not secret_store.opens(each)]:
            self.stderr.write(
                f"Warning: no key here opens these stored secrets: {', '.join(closed)}. A channel "
                "that needs one cannot send. Put the earlier key in ONCEWARD_STORE_OLD_KEYS and "
                "run `secret rekey`, or set them again with `secret set`."
            )
