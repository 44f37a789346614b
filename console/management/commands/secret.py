import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.config import secrets
from console.management import base
from console.runtime import schema
from ledger import secret_store
from ledger.errors import printable
from ledger.models import Secret
from ledger.providers.kit import environment


class Command(base.Command):
    help = "Store, list and remove channels' secrets. A value is never shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        put = verbs.add_parser("set", help="store or replace one, from standard input")
        put.add_argument("name")
        # Otherwise argparse would quote a value that was given here by mistake.
        put.add_argument("stray", nargs="...", help="nothing: the value comes from standard input")
        verbs.add_parser("list", help="names, and the channels that use each")
        verbs.add_parser("remove").add_argument("name")
        verbs.add_parser("rekey", help="encrypt secrets and content again, under the present key")

    def handle(self, *, verb: str, name: str = "", **options: Any) -> None:
        if options.get("stray"):
            raise CommandError("Give the value on standard input, where others cannot see it.")
        schema.migrate()
        if verb == "set":
            self._set(name)
        elif verb == "remove":
            channels = secrets.remove(printable(name, 128))
            self.say(f"Removed {name}.")
            if channels:
                self.say(f"Still named by: {', '.join(map(str, channels))}.")
        elif verb == "rekey":
            self.say(f"Encrypted with the present key: {secret_store.rekey()}.")
            self.say("So are the content keys. Workers will encrypt all content with a new one.")
        else:
            self._list()

    def _set(self, name: str) -> None:
        try:
            is_typed = sys.stdin.isatty()
            value = (
                getpass.getpass("Value: ")
                if is_typed
                else sys.stdin.read(2 * environment.MAX_BYTES)
            )
        except (UnicodeError, EOFError):
            raise CommandError("value: must be one line of text") from None
        secret_store.put(name, value.removeprefix("\ufeff"))
        self.say(f"Stored {name}.")
        if variable := environment.variable_for(name):
            self.say(f"The variable {variable} is set here, and comes first wherever it is set.")

    def _list(self) -> None:
        users = secrets.users()
        for stored in Secret.objects.all():
            used_by = ", ".join(map(str, users[stored.name])) or "no channel"
            problem = "" if secret_store.opens(stored) else "\tcannot be read with this key"
            self.say(f"{stored.name}\t{stored.changed_at:%Y-%m-%d %H:%M} UTC\t{used_by}{problem}")
