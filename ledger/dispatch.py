"""The loop that drains one channel: write answers, claim, call.

Each channel has its own loop and its own sending threads, so a hanging provider holds up no other.
"""

import logging
import os
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from ledger import answers, calls, claims, db
from ledger.answers import Answer
from ledger.claims import Claim

logger = logging.getLogger(__name__)

MAX_CONCURRENCY = 256
# Work due later than this is left to the sweep.
LINGER_SECONDS = 3.0
DATABASE_RETRY_SECONDS = 0.5
# At shutdown, how long unwritten answers wait for the database. After that their leases expire.
LAST_WRITE_SECONDS = 30.0

stopping = threading.Event()
_lock = threading.Lock()
_running: dict[int, "Drain"] = {}


def drain(channel_id: int) -> None:
    """Run until the channel has nothing due. If this process is already at it, just nudge it."""
    with _lock:
        if running := _running.get(channel_id):
            running.nudged.set()
            return
        running = _running[channel_id] = Drain(channel_id)
    try:
        running.run()
    finally:
        with _lock:
            if _running.get(channel_id) is running:
                del _running[channel_id]
        db.release()


class Drain:
    def __init__(self, channel_id: int) -> None:
        self.channel_id = channel_id
        self.nudged = threading.Event()
        self._worker = f"{socket.gethostname()}:{os.getpid()}"
        self._arrived: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._unwritten: list[Answer] = []
        self._open_calls = 0
        self._give_up_at: float | None = None

    def run(self) -> None:
        with ThreadPoolExecutor(MAX_CONCURRENCY, thread_name_prefix="send") as senders:
            while True:
                self.nudged.clear()
                try:
                    self._write_answers()
                    again_in = None if stopping.is_set() else self._start_calls(senders)
                except Exception as error:
                    # Leaving now would drop replies that are still on their way.
                    logger.warning(
                        "Dispatch on channel %s is held up: %s",
                        self.channel_id,
                        type(error).__name__,
                    )
                    again_in = DATABASE_RETRY_SECONDS if self._unwritten else None
                if again_in == 0:
                    continue
                db.release()
                if self._is_done(again_in):
                    return
                self.nudged.wait(min(again_in or 1, 1))

    def _start_calls(self, senders: ThreadPoolExecutor) -> float | None:
        claimed = claims.claim(self.channel_id, worker=self._worker)
        for claim in claimed.claims:
            senders.submit(self._call, claim)
            self._open_calls += 1
        return claimed.again_in_seconds

    def _call(self, claim: Claim) -> None:
        self._arrived.put(Answer.to(claim, calls.make(claim)))
        self.nudged.set()

    def _write_answers(self) -> None:
        while not self._arrived.empty():
            self._unwritten.append(self._arrived.get())
            self._open_calls -= 1
        if self._unwritten and not self._write(self._unwritten):
            # One answer that cannot be written must not take the others with it.
            for answer in self._unwritten:
                self._write([answer])
        self._unwritten = []

    def _write(self, batch: list[Answer]) -> bool:
        try:
            answers.write(self.channel_id, batch)
        except db.AWAY:
            raise
        except Exception as error:
            ids = ", ".join(str(answer.intent_id) for answer in batch)
            logger.error("Could not write the answer for %s: %s", ids, type(error).__name__)
            return False
        return True

    def _is_done(self, again_in: float | None) -> bool:
        if self._open_calls:
            return False
        if stopping.is_set():
            self._give_up_at = self._give_up_at or time.monotonic() + LAST_WRITE_SECONDS
            return not self._unwritten or time.monotonic() > self._give_up_at
        if again_in is not None and again_in <= LINGER_SECONDS:
            return False
        with _lock:
            if self.nudged.is_set():
                return False
            if _running.get(self.channel_id) is self:
                del _running[self.channel_id]
            return True
