import os
import threading
import warnings
from contextlib import ExitStack, suppress
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning
from django.core.management.base import CommandError

from console.celery import app
from console.management import base
from console.runtime import database_checks, memory, parent_watch
from ledger import db
from ledger.sending import listener
from ledger.workers import heartbeats, shutdown

# A channel that is being looked up, or a running plan, holds one of these.
# Threads are made only when needed.
TASK_THREADS = 256
HEARTBEAT_SECONDS = 5


class Command(base.Command):
    help = "Send what is due, and run the sweeps. SIGTERM finishes open calls first."

    def handle(self, **_: Any) -> None:
        warnings.simplefilter("ignore", SecurityWarning)
        os.environ.setdefault("C_FORCE_ROOT", "1")
        signals.worker_ready.connect(_start_heartbeat)
        was_asked = threading.Event()
        signals.worker_shutting_down.connect(lambda **_: was_asked.set(), weak=False)
        worker = app.Worker(
            pool_cls="threads",
            concurrency=TASK_THREADS,
            loglevel="WARNING",
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        memory.freeze()
        parent_watch.wait_for_supervisor()
        with database_checks.watched(), ExitStack() as running:
            # Not before, because until then SIGTERM would not wait for open calls.
            signals.worker_ready.connect(
                lambda **_: running.enter_context(listener.running()), weak=False
            )
            worker.start()
        # Celery logs what killed it, and returns as if all were well.
        if not was_asked.is_set():
            raise CommandError("the worker stopped by itself. Its log says why.")


def _start_heartbeat(**_: Any) -> None:
    def beat() -> None:
        while True:
            with suppress(*db.UNAVAILABLE):
                heartbeats.beat(heartbeats.WORKER)
            db.release()
            if shutdown.stopping.wait(HEARTBEAT_SECONDS):
                return

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
