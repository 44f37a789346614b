import getpass
import os
import sys
from argparse import ArgumentParser
from typing import Any

import pydantic
from django.contrib.auth.models import User

from console.accounts import two_factor
from console.config import people, staffing
from console.config.specs import PersonSpec
from console.management import base
from console.runtime import schema
from ledger.access import roles
from ledger.actors import COMMAND_LINE
from ledger.errors import Invalid


class Command(base.Command):
    help = "Make an admin, or make an existing person one and give them a new password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        create = parser.add_subparsers(dest="verb", required=True).add_parser("create")
        create.add_argument("username")
        create.add_argument("--email", default="")
        create.add_argument(
            "--password-env", metavar="VARIABLE", help="read the password there instead of asking"
        )
        create.add_argument(
            "--reset-two-factor", action="store_true", help="also clear a lost second factor"
        )

    def handle(
        self,
        *,
        username: str,
        email: str,
        password_env: str | None,
        reset_two_factor: bool = False,
        **_: Any,
    ) -> None:
        try:
            spec = PersonSpec(username=username, email=email, admin=True, active=True)
        except pydantic.ValidationError as error:
            raise Invalid.from_pydantic(error) from None
        password = os.environ.get(password_env, "") if password_env else _ask()
        if not password:
            raise Invalid.about("password", "is empty")
        schema.migrate()
        if known := User.objects.filter(username=username).first():
            spec.email, spec.auditor = spec.email or known.email, roles.is_auditor(known)
        asked = people.Credentials(password, unlock=True, reset_two_factor=reset_two_factor)
        with staffing.change(COMMAND_LINE):
            saved = people.edit(spec, asked, actor=COMMAND_LINE)
        self.say(f"{username} is an admin.")
        if saved.id in two_factor.holders():
            self.say("Signing in still takes their two-factor code. --reset-two-factor clears it.")


def _ask() -> str:
    if not sys.stdin.isatty():
        raise Invalid.about("--password-env", "is needed when there is no terminal to ask in")
    password = getpass.getpass("Password: ")
    if password != getpass.getpass("Again: "):
        raise Invalid.about("password", "the two did not match")
    return password
