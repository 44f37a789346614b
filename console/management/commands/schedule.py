import signal
from typing import Any

from console import schedule
from console.management import base
from console.runtime import database_checks, parent_watch
from ledger.workers import shutdown
from reconciliation.alerts import watchdog


class Command(base.Command):
    help = "Ask workers to sweep, on a timer, and alert if none does. Any number of these may run."

    def handle(self, **_: Any) -> None:
        parent_watch.wait_for_supervisor()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: shutdown.stopping.set())
        with database_checks.watched():
            watching = watchdog.start()
            try:
                schedule.run()
            finally:
                shutdown.stopping.set()
                watching.join()
