import argparse
import multiprocessing
import os
import signal
import threading
import time
from datetime import timedelta
from typing import Any

from django.db import connection
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from console.management import base
from console.runtime import database_checks, memory, parent_watch
from console.runtime.supervisor import require_free_port
from ledger import db
from ledger.models import Heartbeat
from ledger.sending import direct
from ledger.workers import heartbeats, shutdown

REQUEST_GRACE_SECONDS = 7
# Past the longest timeout that a channel can have.
_LONGEST_STOP_SECONDS = 16 * 60


class Command(base.Command):
    help = "Run the console and the API. SIGTERM finishes open calls first."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_address(parser)
        parser.add_argument("--processes", type=int, default=1, help="default: %(default)s")
        parser.add_argument("--wait-for-worker", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *, host: str, port: int, processes: int, **options: Any) -> None:
        # Before the server forks, so that its processes share one copy.
        from console import urls  # noqa: F401
        from console.web import rsgi  # noqa: F401

        memory.freeze()
        parent_watch.wait_for_supervisor()
        if options["wait_for_worker"]:
            _wait_for_worker()
        # Not the default from Python 3.14 on.
        multiprocessing.set_start_method("fork", force=True)
        server = Granian(
            "console.web.rsgi:application",
            address=require_free_port(host, port),
            port=port,
            interface=Interfaces.RSGI,
            http=HTTPModes.http1,
            workers=processes,
            websockets=False,
            backlog=4096,
            backpressure=4096,
            respawn_failed_workers=True,
            workers_kill_timeout=_LONGEST_STOP_SECONDS,
            log_level=LogLevels.error,
        )
        with database_checks.watched():
            server.serve(target_loader=_load, wrap_loader=False)


def _load() -> Any:
    parent_watch.exit_with(os.getppid())
    from console.web import rsgi

    # granian calls this once it has set its own handlers, which its loop still runs.
    vars(rsgi.application)["__rsgi_init__"] = lambda loop: _handle_signals()
    return rsgi.application


def _handle_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: shutdown.stopping.set())
    threading.Thread(target=_exit_after_open_calls, name="stopping", daemon=True).start()


def _exit_after_open_calls() -> None:
    """granian waits for every request. Only a call to a provider is worth more than a moment."""
    shutdown.stopping.wait()
    time.sleep(REQUEST_GRACE_SECONDS)
    direct.join()
    # For the last answers to reach their callers.
    time.sleep(1)
    os._exit(0)


def _wait_for_worker() -> None:
    """So that the first caller of a new server is not kept waiting by the worker's start."""
    for _ in range(200):
        recently = db.now() - timedelta(seconds=3)
        if Heartbeat.objects.filter(name=heartbeats.WORKER, at__gte=recently).exists():
            break
        time.sleep(0.05)
    # The web server forks, and a connection must not be shared with its children.
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
