from typing import Any

from console.celery import app
from console.management import base
from console.runtime import lifeline
from ledger import dispatch
from reconciliation.alerts import watchdog


class Command(base.Command):
    help = "Ask workers to sweep, on a timer, and alert if none does. Any number of these may run."

    def handle(self, **_: Any) -> None:
        lifeline.follow_supervisor()
        watching = watchdog.start()
        try:
            app.Beat(scheduler="celery.beat:Scheduler", loglevel="WARNING", quiet=True).run()
        finally:
            dispatch.stopping.set()
            watching.join()
