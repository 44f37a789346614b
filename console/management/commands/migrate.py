from contextlib import nullcontext
from typing import Any

from django.core.management.base import CommandError
from django.core.management.commands import migrate

from console.postgresql import version
from console.runtime import schema
from ledger.errors import Refusal


class Command(migrate.Command):
    """Django's own, which must not be a way around the checks of `prepare`."""

    def handle(self, *args: Any, **options: Any) -> None:
        only_looks = options["plan"] or options["check_unapplied"]
        try:
            with schema.migration_lock() as own, nullcontext() if only_looks else schema.alone(own):
                super().handle(*args, **options)
                if not (only_looks or version.require_not_newer(own)):
                    schema.require_content_key(own)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
