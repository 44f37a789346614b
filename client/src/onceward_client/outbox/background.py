"""A thread that hands rows over just after their commit, so that no request waits for Onceward."""

import atexit
import logging
import os
import threading
import time

from django.db import connections

from onceward_client.clients import Client
from onceward_client.outbox import relaying

logger = logging.getLogger("onceward")

LONGEST_PAUSE_SECONDS = 30
# How long a process that is ending waits for a hand-over. The relay takes what is left.
AT_EXIT_SECONDS = 3
PRUNE_EVERY_SECONDS = 3600


class _Sender(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="onceward-outbox", daemon=True)
        self._changed = threading.Condition()
        self._woken: set[str] = set()
        self._is_passing = False
        self._client: Client | None = None
        self._prune_at = 0.0

    def wake(self, alias: str) -> None:
        with self._changed:
            self._woken.add(alias)
            if not self.is_alive():
                self.start()
            self._changed.notify_all()

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._woken or self._is_passing), AT_EXIT_SECONDS)

    def run(self) -> None:
        left, pause = set[str](), 1.0
        while True:
            with self._changed:
                self._is_passing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._woken, pause if left else None)
                left, self._woken, self._is_passing = left | self._woken, set(), True
            left = set() if self._pass(sorted(left)) else left
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS) if left else 0.5

    def _pass(self, aliases: list[str]) -> bool:
        """Returns whether nothing is left waiting."""
        try:
            self._client = self._client or relaying.client()
            counts = relaying.relay(self._client, aliases)
            if time.monotonic() >= self._prune_at:
                self._prune_at = time.monotonic() + PRUNE_EVERY_SECONDS
                for alias in aliases:
                    relaying.prune(alias)
            return not counts["waiting"]
        except Exception as error:
            logger.warning("The outbox keeps its rows for now: %s", type(error).__name__)
            return False
        finally:
            for connection in connections.all(initialized_only=True):
                connection.close_if_unusable_or_obsolete()


# By process, since a forked child has none of its parent's threads.
_senders: dict[int, _Sender] = {}


def wake(alias: str) -> None:
    pid = os.getpid()
    (_senders.get(pid) or _senders.setdefault(pid, _Sender())).wake(alias)


@atexit.register
def _finish() -> None:
    if sender := _senders.get(os.getpid()):
        sender.finish()
