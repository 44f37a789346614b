from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management import base
from console.runtime import dumps


class Command(base.Command):
    help = "Write the whole ledger to a new file. Onceward may keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> None:
        dumps.write(file)
        self.say(f"Wrote {file}. It holds payloads, but not the secret key or the audit key.")
        self.say("Stored secrets are in it, encrypted. Keep their key apart, or they are lost.")
