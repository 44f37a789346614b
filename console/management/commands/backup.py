from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import connection

from console.management import base
from console.runtime import dumps, key_files
from ledger.encryption import keyring
from ledger.models import Channel, ContentKey


class Command(base.Command):
    help = "Write the ledger to a new file, and its keys to another. Onceward may keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--keys", type=Path, metavar="FILE", help="default: FILE.keys")

    def handle(self, *, file: Path, keys: Path | None, **_: Any) -> None:
        key_files.require_free(keys := keys or key_files.beside(file))
        has_keys = ContentKey._meta.db_table in connection.introspection.table_names()
        stored = list(ContentKey.objects.all()) if has_keys else []
        dumps.write(file)
        try:
            for key in stored:
                keyring.unwrap(key.wrapped)
        except keyring.WrongKey as fault:
            raise CommandError(f"wrote {file}, but not its keys: the database {fault}.") from None
        key_files.write(keys)
        self.say(f"Wrote {file}, and its keys to {keys}.")
        self.say("Keep the keys apart from the backup. Without them it cannot be restored.")
        if not any(key.covers_everything for key in stored) and Channel.objects.exists():
            self.say("Content that an earlier version stored may not be encrypted yet.")
