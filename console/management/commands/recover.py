from argparse import ArgumentParser
from typing import Any

from console.management import base
from console.runtime import schema
from ledger import history
from ledger.access import roles
from ledger.actors import RESTORE, Actor
from reconciliation import restoring


class Command(base.Command):
    help = "Say what became of the database after a restore, a promotion or a major upgrade."

    def add_arguments(self, parser: ArgumentParser) -> None:
        kind = parser.add_mutually_exclusive_group(required=True)
        kind.add_argument("--restored", action="store_true", help="commits may have been lost")
        kind.add_argument("--nothing-lost", action="store_true", help="every commit survived")
        parser.add_argument("--reason", required=True)
        parser.add_argument("--person", help="the admin whom history names")

    def handle(self, *, restored: bool, reason: str, person: str | None, **_: Any) -> None:
        schema.migrate()
        actor, reason = RESTORE, history.validate_text(reason)
        if person:
            roles.require_admin(actor := Actor.of(base.person(person)))
        if restored:
            count = restoring.commits_were_lost(actor=actor, reason=reason)
            self.say(f"Rows in doubt: {count:,}. Every channel is paused until someone resumes it.")
            self.say(
                "Keys newer than the backup are forgotten. Before you resume a channel, find its "
                "queued rows in the provider's log, and cancel those that it already took."
            )
        else:
            restoring.nothing_was_lost(actor=actor, reason=reason)
            self.say("Sending goes on. A channel that a person paused stays paused.")
