"""A token-bucket rate limit on a caller's repeats. Each web process counts for itself.

Only a key that this process has already answered several times can be refused, so the limit never
refuses a new action.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from ledger import db
from ledger.actors import Actor
from ledger.errors import RateLimited
from ledger.intake.deduplication import rate_limit_log
from ledger.intake.names import By
from ledger.intake.submissions import Submission

FREE_REPEATS_OF_A_KEY = 3
BURST = 250
PER_SECOND = 10
RETRY_AFTER_SECONDS = 5
KEYS_REMEMBERED = 20_000
# A refusal is held back this long, which slows a tight loop and leaves the processor to others.
PAUSE_SECONDS = 0.1


@dataclass
class _Seen:
    intent_id: UUID
    repeats: int
    at: float


_lock = threading.Lock()
_sleepers = threading.Semaphore(16)
_seen: OrderedDict[tuple[str, int, str], _Seen] = OrderedDict()
_buckets: dict[str, tuple[float, float]] = {}


def note_repeat(submission: Submission, intent_id: UUID, actor: Actor) -> None:
    key = _cache_key(submission, actor)
    with _lock:
        earlier = _seen.pop(key, None)
        _seen[key] = _Seen(intent_id, earlier.repeats + 1 if earlier else 1, time.monotonic())
        if len(_seen) > KEYS_REMEMBERED:
            _seen.popitem(last=False)


def admit(submissions: Sequence[Submission], actor: Actor) -> None:
    """One call's submissions. It is refused only if all of them have used their free repeats."""
    with _lock:
        now, repeats = time.monotonic(), []
        for submission in submissions:
            seen = _seen.get(_cache_key(submission, actor))
            if seen is None or seen.repeats < FREE_REPEATS_OF_A_KEY or now - seen.at > 60:
                return
            repeats.append((submission, seen.intent_id))
        cost = min(len(repeats), BURST)
        tokens, since = _buckets.get(actor.name, (BURST, now))
        tokens = min(BURST, tokens + (now - since) * PER_SECOND)
        _buckets[actor.name] = (tokens - cost * (tokens >= cost), now)
        if tokens >= cost:
            return
    for submission, intent_id in repeats:
        rate_limit_log.add(submission.as_repeat(intent_id, RateLimited.code, actor))
    db.release()
    if _sleepers.acquire(blocking=False):
        time.sleep(PAUSE_SECONDS)
        _sleepers.release()
    raise RateLimited(
        f"This token keeps repeating its keys. This one names intent {intent_id}: read that.",
        intent=str(intent_id),
    )


def _cache_key(submission: Submission, actor: Actor) -> tuple[str, int, str]:
    is_unnamed = submission.name.by == By.NOTHING and not submission.likeness.is_idempotent
    key = submission.content_hash if is_unnamed else submission.name.longer_key or submission.key
    return actor.name, submission.channel.id, key
