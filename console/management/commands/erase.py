from argparse import ArgumentParser
from typing import Any

from console.management import base
from console.runtime import schema
from ledger.actors import Actor
from reconciliation import erasure


class Command(base.Command):
    help = "Erase one person's content from settled rows. Without --apply it is a dry run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("recipient", help="an email address or a customer id")
        parser.add_argument("--person", required=True, help="the admin who answers for this")
        parser.add_argument("--reason", default="", help="needed with --apply")
        parser.add_argument("--apply", action="store_true")

    def handle(self, *, recipient: str, person: str, reason: str, apply: bool, **_: Any) -> None:
        schema.migrate()
        actor = Actor.of(base.person(person))
        if apply:
            found = erasure.erase_person(recipient, actor=actor, reason=reason)
        else:
            found = erasure.find(recipient, actor=actor)
        self.say(f"{'Erased' if apply else 'Would erase'}: {len(found.erasable)}")
        self.say(f"Kept until they are settled: {len(found.unsettled)}")
        self.say(f"Kept under a legal hold: {len(found.on_hold)}")
        if apply and found.unsettled:
            self.say("Each unsettled row will be erased once it settles.")
        if found.on_hold:
            self.say("Ask again when the hold has ended.")
        self.say(f"Not searched: {'; '.join(erasure.NOT_SEARCHED)}.")
