from argparse import ArgumentParser
from typing import Any

from console.erasure import requests
from console.management import base
from console.runtime import schema
from ledger.actors import Actor


class Command(base.Command):
    help = "Erase one person's content, and their address in notes. A dry run unless --apply."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("recipient", help="an email address, a phone number or a customer id")
        parser.add_argument("--person", required=True, help="the admin who answers for this")
        parser.add_argument("--reason", default="", help="needed with --apply")
        parser.add_argument("--apply", action="store_true")

    def handle(self, *, recipient: str, person: str, reason: str, apply: bool, **_: Any) -> None:
        schema.migrate()
        actor = Actor.of(base.person(person))
        if apply:
            found = requests.erase_person(recipient, actor=actor, reason=reason)
        else:
            found = requests.find(recipient, actor=actor)
        self.say(f"{'Erased' if apply else 'Would erase'}: {len(found.erasable)}")
        self.say(f"Kept until they are settled: {len(found.unsettled)}")
        self.say(f"Kept under a legal hold: {len(found.on_hold)}")
        for place, count in found.places.items():
            self.say(f"{'Removed' if apply else 'Would remove'} from {place}: {count}")
        if found.places_on_hold:
            self.say(f"Other places, kept under a legal hold: {found.places_on_hold}")
        if found.keys:
            self.say(f"Keys that contain it, and are kept: {found.keys}")
        if apply and found.unsettled:
            self.say("Each unsettled row will be erased once it settles.")
        if found.on_hold or found.places_on_hold:
            self.say("Ask again when the hold has ended.")
        self.say(f"Not searched: {'; '.join(requests.NOT_SEARCHED)}.")
