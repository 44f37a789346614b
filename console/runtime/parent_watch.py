"""Stopping a process whose parent was killed, so that none is left holding the port."""

import os
import signal
import sys
import threading
import time

VARIABLE = "ONCEWARD_SUPERVISOR"


def wait_for_supervisor() -> None:
    """Returns when the supervisor, if there is one, says to begin."""
    if supervisor := os.environ.get(VARIABLE):
        exit_with(int(supervisor))
        # It closes our input once the database is up to date.
        sys.stdin.read()


def exit_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
