from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User

from console import tokens
from console.management import base
from console.runtime import schema
from ledger.errors import NotFound, printable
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
        self.say(tokens.create(_holder(service, person), name=name))


def _holder(service: str | None, person: str | None) -> Service | User:
    if service is not None:
        return base.named(Service, service)
    name = printable(person or "", 150)
    if user := User.objects.filter(username=name, is_active=True).first():
        return user
    raise NotFound(f"--person: there is no active person named '{name}'")
