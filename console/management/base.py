from argparse import ArgumentParser
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandError

from ledger.errors import NotFound, Refusal, printable
from ledger.models import Channel, Service

Named = TypeVar("Named", Channel, Service)

DEFAULT_PORT = 8000


class Command(BaseCommand):
    """A command whose refusals are one line, and whose help shows only its own options."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")


def named(model: type[Named], name: str) -> Named:
    if found := model.objects.filter(name=printable(name)).first():
        return found
    raise NotFound(f"there is no {model.__name__.lower()} named '{printable(name)}'")


def person(username: str) -> User:
    if found := User.objects.filter(username=printable(username, 150), is_active=True).first():
        return found
    raise NotFound(f"there is no active person named '{printable(username)}'")
