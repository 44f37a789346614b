"""The loop that drains one channel: write answers, claim, call.

Each channel has its own loop and its own sending threads, so a hanging provider holds up no other.
"""

import logging
import os
import queue
import socket
import threading
import time
from contextlib import suppress

from ledger import db
from ledger.sending import answers, calls, claims, stalls
from ledger.sending.answers import Answer
from ledger.sending.claims import Claim
from ledger.workers import semaphores, shutdown

logger = logging.getLogger(__name__)

MAX_CONCURRENCY = 256
# Work due later than this is left to the next poll.
LINGER_SECONDS = 3.0
# Every worker is notified, and their race for one row slows its winner. So a worker that found
# nothing last time starts this much later.
LOSER_DELAY_SECONDS = 0.025
# While rows arrive in a stream, a loop that has caught up lets them gather for this long. It would
# otherwise take one or two in each statement, and use a fifth more processor time.
GATHER_SECONDS = 0.025
DATABASE_RETRY_SECONDS = 0.5
# At shutdown, how long unwritten answers wait for the database. After that their leases expire.
LAST_WRITE_SECONDS = 30.0
# Large payloads that one channel may have open, or one of any size. It is half of what a process
# may, so that a hanging provider leaves room for others.
CHANNEL_BYTES = 26 * semaphores.MIB
CLAIM_BYTES = 8 * semaphores.MIB
MEMORY_WAIT_SECONDS, MEMORY_RETRY_SECONDS = 5.0, 0.25

payload_memory = semaphores.MemorySemaphore(2 * CHANNEL_BYTES)
# Channels share this many connections, and leave the rest of the pool to sweeps and heartbeats.
database_slots = semaphores.FairSemaphore(12)

_lock = threading.RLock()
_loops: set[threading.Thread] = set()
_running: dict[int, "Drain"] = {}
_found_nothing: set[int] = set()


def name() -> str:
    """This process, as its attempts record it."""
    return f"{socket.gethostname()}:{os.getpid()}"


def drain(channel_id: int, *, delay: float = 0) -> int | None:
    """Run until the channel has nothing due, and return how many calls that took.

    If this process is already at it, just wake it.
    """
    with _lock:
        if _wake(channel_id):
            return None
        running = _running[channel_id] = Drain(channel_id)
    try:
        time.sleep(delay)
        running.run()
    finally:
        with _lock:
            if _running.get(channel_id) is running:
                del _running[channel_id]
        db.release()
    return running.calls_started


def start(channel_id: int) -> None:
    """Drain in a thread of its own. In a pool, slow channels would take every thread."""

    def run() -> None:
        try:
            delay = LOSER_DELAY_SECONDS if channel_id in _found_nothing else 0
            _found_nothing.discard(channel_id)
            if drain(channel_id, delay=delay) == 0:
                _found_nothing.add(channel_id)
        except Exception as error:
            logger.error("Dispatch on channel %s stopped: %s", channel_id, type(error).__name__)
        finally:
            with _lock:
                _loops.discard(thread)

    with _lock:
        if not (shutdown.stopping.is_set() or _wake(channel_id)):
            thread = threading.Thread(target=run, name="drain")
            thread.start()
            _loops.add(thread)


def join() -> None:
    """Wait for the loops that `start` began."""
    with _lock:
        loops = list(_loops)
    for thread in loops:
        thread.join()


def _wake(channel_id: int) -> bool:
    """Returns whether this process is draining the channel. The lock is held."""
    if running := _running.get(channel_id):
        running.wake()
    return running is not None


def write_answers(channel_id: int, batch: list[Answer]) -> None:
    """Raises only if the database is unavailable."""
    try:
        answers.write(channel_id, batch)
    except db.UNAVAILABLE:
        raise
    except Exception as error:
        ids = ", ".join(str(answer.intent_id) for answer in batch)
        logger.error("Could not write the answer for %s: %s", ids, type(error).__name__)
        # One answer that cannot be written must not take the others with it.
        for answer in batch if len(batch) > 1 else ():
            write_answers(channel_id, [answer])


def _stop_preempting() -> None:
    """A thread that wakes only to wait for the GIL must not interrupt the one that holds it.

    On Linux this takes a third of the context switches from a busy channel.
    """
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Drain:
    """One channel's loop. Its thread does all the database work, and sending threads the calls."""

    def __init__(self, channel_id: int) -> None:
        self.channel_id = channel_id
        self.calls_started = 0
        self._woken = threading.Event()
        self._worker = name()
        self._to_call: queue.SimpleQueue[Claim | None] = queue.SimpleQueue()
        self._senders = 0
        self._arrived: queue.SimpleQueue[tuple[Answer, int]] = queue.SimpleQueue()
        self._unwritten: list[Answer] = []
        self._open_calls = 0
        self._open_bytes = self._needs_bytes = self._reserved_bytes = 0
        self._give_up_at: float | None = None
        self._lets_rows_gather = False

    def wake(self) -> None:
        self._woken.set()

    def run(self) -> None:
        try:
            while not self._is_done(again_in := self._step()):
                if self._lets_rows_gather:
                    self._lets_rows_gather = False
                    time.sleep(GATHER_SECONDS)
                self._woken.wait(1 if again_in is None else min(again_in, 1))
        finally:
            for _ in range(self._senders):
                self._to_call.put(None)

    def _step(self) -> float | None:
        """One pass. Returns the seconds until the next, if nothing wakes the loop first."""
        self._collect_answers()
        self._reserved_bytes = self._reserve_memory()
        try:
            with database_slots.slot():
                return self._write_and_claim()
        finally:
            if self._reserved_bytes:
                payload_memory.release(self._reserved_bytes)

    def _reserve_memory(self) -> int:
        """Before the claim, so that no lease runs while its payload waits for memory."""
        share = CHANNEL_BYTES - self._open_bytes
        if not self._needs_bytes or (self._open_bytes and self._needs_bytes > share):
            return 0
        amount = max(self._needs_bytes, min(CLAIM_BYTES, share))
        may_wait = not (self._open_calls or self._unwritten or shutdown.stopping.is_set())
        return (
            amount if payload_memory.acquire(amount, seconds=MEMORY_WAIT_SECONDS * may_wait) else 0
        )

    def _write_and_claim(self) -> float | None:
        try:
            # Answers that cannot be written hold up the claim too.
            with stalls.recording_failures(self.channel_id):
                if self._unwritten:
                    write_answers(self.channel_id, self._unwritten)
                    self._unwritten = []
                return None if shutdown.stopping.is_set() else self._start_calls()
        except Exception as error:
            # Leaving now would drop replies that are still on their way.
            kind = type(error).__name__
            logger.warning("Dispatch on channel %s is held up: %s", self.channel_id, kind)
            return DATABASE_RETRY_SECONDS if self._unwritten else None
        finally:
            db.release()

    def _start_calls(self) -> float | None:
        was_denied = self._needs_bytes and not self._reserved_bytes
        claimed = claims.claim(
            self.channel_id, worker=self._worker, most_bytes=self._reserved_bytes
        )
        self._needs_bytes = claimed.needs_bytes
        if was_denied and claimed.needs_bytes:
            # The end of a call of its own wakes the loop sooner.
            return MEMORY_RETRY_SECONDS
        for claim in claimed.claims:
            if self._senders == self._open_calls:
                threading.Thread(target=self._send, name="send", daemon=True).start()
                self._senders += 1
            self._to_call.put(claim)
            self._open_calls += 1
            self._open_bytes += claim.large_bytes
            self._reserved_bytes -= claim.large_bytes
        self._lets_rows_gather = claimed.has_caught_up and len(claimed.claims) > 1
        self.calls_started += len(claimed.claims)
        return claimed.again_in_seconds

    def _send(self) -> None:
        _stop_preempting()
        while claim := self._to_call.get():
            answer, large_bytes = Answer.to(claim, calls.make(claim)), claim.large_bytes
            # An idle thread would otherwise hold on to the payload.
            del claim
            if large_bytes:
                payload_memory.release_used(large_bytes)
            self._arrived.put((answer, large_bytes))
            del answer
            if not self._woken.is_set():
                self._woken.set()

    def _collect_answers(self) -> None:
        self._woken.clear()
        while not self._arrived.empty():
            answer, large_bytes = self._arrived.get()
            self._unwritten.append(answer)
            self._open_bytes -= large_bytes
            self._open_calls -= 1

    def _is_done(self, again_in: float | None) -> bool:
        if self._open_calls:
            return False
        if shutdown.stopping.is_set():
            self._give_up_at = self._give_up_at or time.monotonic() + LAST_WRITE_SECONDS
            return not self._unwritten or time.monotonic() > self._give_up_at
        if again_in is not None and again_in <= LINGER_SECONDS:
            return False
        with _lock:
            if self._woken.is_set():
                return False
            if _running.get(self.channel_id) is self:
                del _running[self.channel_id]
            return True
