from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.utils import timezone

from console import tokens
from console.management import base
from console.models import Token
from console.runtime import schema
from ledger.errors import Invalid, NotFound
from ledger.formats import durations
from ledger.models import Channel, Service


class Command(base.Command):
    help = "Make, list, rotate and revoke API tokens. A new one is printed once, as the last line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        create = verbs.add_parser("create")
        holder = create.add_mutually_exclusive_group(required=True)
        holder.add_argument("--service", metavar="NAME", help="for an application or an agent")
        holder.add_argument("--person", metavar="USERNAME", help="acts with that person's roles")
        create.add_argument("--name", default="", help="names the caller in history")
        create.add_argument("--expires-in", type=durations.parse, metavar="90d")
        create.add_argument(
            "--channel",
            action="append",
            default=[],
            metavar="NAME",
            help="limit it to this channel. Repeatable",
        )
        verbs.add_parser("list")
        rotate = verbs.add_parser("rotate", help="make its successor, and let it expire")
        rotate.add_argument("id", type=int)
        rotate.add_argument("--grace", type=durations.parse, default=tokens.GRACE, metavar="24h")
        verbs.add_parser("revoke").add_argument("id", type=int)

    def handle(self, *, verb: str, **options: Any) -> None:
        schema.migrate()
        getattr(self, f"_{verb}")(**options)

    def _create(
        self,
        *,
        service: str | None,
        person: str,
        name: str,
        expires_in: timedelta | None,
        channel: list[str],
        **_: Any,
    ) -> None:
        holder = base.person(person) if service is None else base.named(Service, service)
        if expires_in is not None and expires_in <= timedelta(0):
            raise Invalid.about("--expires-in", "must be longer than 0s")
        expires_at = None if expires_in is None else timezone.now() + expires_in
        channels = [base.named(Channel, each) for each in channel]
        self.say(tokens.create(holder, name=name, expires_at=expires_at, channels=channels))

    def _list(self, **_: Any) -> None:
        for token in Token.objects.order_by("id"):
            expiry = f"expires {token.expires_at:%Y-%m-%d %H:%M} UTC" if token.expires_at else ""
            only = "".join(f"\t{channel}" for channel in tokens.channels_of(token))
            self.say(f"{token.id}\t{token}\t{'revoked' if token.revoked_at else expiry}{only}")

    def _rotate(self, *, id: int, grace: timedelta, **_: Any) -> None:
        self.say(tokens.rotate(_token(id), grace))

    def _revoke(self, *, id: int, **_: Any) -> None:
        tokens.revoke(_token(id))


def _token(token_id: int) -> Token:
    if token := Token.objects.filter(id=token_id).first():
        return token
    raise NotFound(f"there is no token {token_id}: `token list` shows their ids")
