from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from console.management import base
from console.runtime import schema
from ledger.models import Channel
from ledger.sending import channel_checks


class Command(base.Command):
    help = "Test a channel's settings and credentials without sending anything."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_subparsers(dest="verb", required=True).add_parser("check").add_argument("name")

    def handle(self, *, name: str, **_: Any) -> None:
        schema.migrate()
        found = channel_checks.run_on_a_worker(base.named(Channel, name))
        for check in found:
            self.say(f"{check.result}: {check.words}")
        if any(check.result == "failed" for check in found):
            raise CommandError(f"{name} cannot send as it is set up.")
