"""Sending from the process that holds a waiting caller's request.

The row is recorded and claimed in one commit, and no worker has to be woken, which saves a fifth of
the wait. Whenever that cannot be done at once, the row is only recorded, and a worker sends it.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from django.conf import settings
from django.db import transaction

from ledger import db
from ledger.intake import waiting
from ledger.intake.receipts import Receipt
from ledger.intake.recording import Outcome, Recorded
from ledger.intake.submissions import Submission
from ledger.sending import answers, calls, claims, dispatch
from ledger.sending.answers import Answer
from ledger.sending.claims import Claim
from ledger.workers import semaphores, shutdown

_changed = threading.Condition()
_open_calls = 0


def may_send(submission: Submission) -> bool:
    """Large payloads are left to workers, which count them against their memory."""
    is_small = len(submission.body) <= semaphores.SMALL_PAYLOAD_BYTES
    return settings.SEND_FROM_WEB and is_small and not submission.channel.is_callers


def commit(submission: Submission, record: Callable[[], Outcome]) -> Outcome:
    """Commit what `record` does. If that is a new row and its channel has room, send it too."""
    claim, is_claiming = None, False
    with ExitStack() as held:
        try:
            with transaction.atomic(durable=True):
                outcome = record()
                if (
                    isinstance(outcome, Recorded)
                    and outcome.may_start
                    and may_send(submission)
                    and held.enter_context(waiting.slot(None, submission.channel))
                    and held.enter_context(_open_call())
                    and not shutdown.stopping.is_set()
                ):
                    is_claiming = True
                    claim = claims.claim_new(submission, outcome.intent_id, worker=dispatch.name())
                    is_claiming = False
        except Exception:
            if not is_claiming:
                raise
            # The row is left to a worker, whose own failures show on the channel.
            with transaction.atomic(durable=True):
                outcome = record()
        if claim is None:
            return outcome
        assert isinstance(outcome, Recorded)
        db.release()
        receipt = _write_answer(claim, Answer.to(claim, calls.make(claim)))
        return replace(outcome, receipt=receipt or outcome.receipt)


def join() -> None:
    """Wait until every call has ended and its answer is written, or given up."""
    with _changed:
        _changed.wait_for(lambda: not _open_calls)


@contextmanager
def _open_call() -> Iterator[bool]:
    global _open_calls
    with _changed:
        _open_calls += 1
    try:
        yield True
    finally:
        with _changed:
            _open_calls -= 1
            _changed.notify_all()


def _write_answer(claim: Claim, answer: Answer) -> Receipt | None:
    """None if the database is unavailable. A thread then retries, and the caller need not wait."""
    try:
        return answers.write_one(claim.channel, answer)
    except db.UNAVAILABLE:
        kept = ExitStack()
        kept.enter_context(_open_call())
        threading.Thread(
            target=_retry_write, args=(claim.channel.id, answer, kept), name="answer"
        ).start()
        return None


def _retry_write(channel_id: int, answer: Answer, open_call: ExitStack) -> None:
    give_up_at = math.inf
    with open_call:
        while time.monotonic() < give_up_at:
            time.sleep(dispatch.DATABASE_RETRY_SECONDS)
            try:
                return dispatch.write_answers(channel_id, [answer])
            except db.UNAVAILABLE:
                if shutdown.stopping.is_set():
                    give_up_at = min(give_up_at, time.monotonic() + dispatch.LAST_WRITE_SECONDS)
            finally:
                db.release()
