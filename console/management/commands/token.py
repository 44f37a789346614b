from argparse import ArgumentParser
from typing import Any

from console import tokens
from console.management import base
from console.runtime import schema
from ledger.models import Service


class Command(base.Command):
    help = "Make an API token. It is printed once, as the last line, and stored hashed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = parser.add_subparsers(dest="verb", required=True).add_parser("create")
        holder = create.add_mutually_exclusive_group(required=True)
        holder.add_argument("--service", metavar="NAME", help="for an application or an agent")
        holder.add_argument("--person", metavar="USERNAME", help="acts with that person's roles")
        create.add_argument("--name", default="", help="names the caller in history")

    def handle(self, *, service: str | None, person: str | None, name: str, **_: Any) -> None:
        schema.migrate()
        holder = base.person(person or "") if service is None else base.named(Service, service)
        self.say(tokens.create(holder, name=name))
