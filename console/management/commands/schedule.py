from typing import Any

from console.celery import app
from console.management import base
from console.runtime import lifeline


class Command(base.Command):
    help = "Ask workers to sweep, on a timer. Any number of these may run."

    def handle(self, **_: Any) -> None:
        lifeline.follow_supervisor()
        app.Beat(scheduler="celery.beat:Scheduler", loglevel="WARNING", quiet=True).run()
