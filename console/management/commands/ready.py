from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError

from console.management import base
from console.runtime import database_checks
from ledger import db
from ledger.models import Flow, Heartbeat
from ledger.sending import stalls
from ledger.workers import health, heartbeats

SILENCE = timedelta(seconds=30)


class Command(base.Command):
    help = "Exit 0 if work is flowing: a schedule, the broker, a worker and the database all serve."

    def handle(self, **_: Any) -> None:
        database_checks.require()
        if why := health.fault():
            raise CommandError(f"the database can take no submission: {why}.")
        if not Heartbeat.objects.filter(name=heartbeats.SWEEP, at__gte=db.now() - SILENCE).exists():
            raise CommandError(f"no sweep has finished in the last {SILENCE.seconds} seconds.")
        if Flow.objects.exclude(known_database=db.identity()).exists():
            raise CommandError("the database was restored or promoted. Run `onceward recover`.")
        if stalled := [f"the channel {s.channel} cannot send. {s}" for s in stalls.current()]:
            raise CommandError("\n".join(stalled))
        self.say("ready")
