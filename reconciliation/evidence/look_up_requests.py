"""Making a round's look-ups at the provider, a few at a time. Nothing here changes a row."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timedelta

from ledger import db
from ledger.access import payloads
from ledger.models import Intent
from ledger.providers.kit.environment import NotConfigured
from ledger.providers.kit.provider import Provider
from ledger.providers.kit.records import Found, LookUpFailed, Query, RateLimited, Reader
from ledger.states import State

logger = logging.getLogger(__name__)

# So that the provider's pace sets the rate, and not how long each answer takes to come.
MOST_AT_ONCE = 8
# The provider's clock is not ours.
CLOCK_SLACK = timedelta(minutes=5)
_FAILED, _NOT_OFFERED = NO_NEWS = "The look-up failed.", "The provider offers no look-up."


def ask_all(
    rows: Iterable[tuple[Intent, bool]], reader: Reader
) -> Generator[tuple[Intent, Found | None]]:
    """Each row with what was found, or with None if it was not to be asked about.

    The first goes alone, in case the provider says wait. When it does, the answers that came
    are still given, and then `RateLimited` is raised.
    """
    waiting: deque[tuple[Intent, Future[Found] | None]] = deque()
    most, room = min(math.ceil(reader.per_second), MOST_AT_ONCE), 1
    left, limit = iter(rows), None
    with ThreadPoolExecutor(most, thread_name_prefix="look-up") as pool:
        while True:
            while not limit and len(waiting) < room and (row := next(left, None)):
                intent, is_wanted = row
                adapter = intent.channel.adapter
                asked = pool.submit(_ask, adapter, _query(intent), reader) if is_wanted else None
                waiting.append((intent, asked))
            if not waiting:
                break
            intent, asked = waiting.popleft()
            if asked and not asked.done():
                db.release()
            try:
                found = asked.result() if asked else None
            except RateLimited as raised:
                limit = raised if not limit or raised.seconds > limit.seconds else limit
                continue
            room = most if asked else room
            yield intent, found
    if limit:
        raise limit


def has_failed(found: Found | None) -> bool:
    return found is not None and found.has_failed


def span(intent: Intent) -> tuple[datetime, datetime]:
    """When the provider could have made its record."""
    attempts = intent.attempts_under_its_key
    first, last = attempts[0].claimed_at, attempts[-1].lease_until
    if intent.restored_at:
        # It may have gone at any time until then.
        first, last = intent.created_at, max(last, intent.restored_at)
    return first - CLOCK_SLACK, last + intent.channel.settle_time + CLOCK_SLACK


def _query(intent: Intent) -> Query:
    suggested = [attempt.provider_id for attempt in intent.attempts_under_its_key]
    suggested += [step.provider_id for step in intent.evidence.all()]
    # By id, the records of an accepted row would show only the copy that is already known.
    ids = [] if intent.state == State.ACCEPTED else sorted(set(suggested) - {""})[:5]
    body = payloads.body(intent) if intent.channel.adapter.has_look_up else b""
    return Query(str(intent.id), intent.provider_key, ids, body, *span(intent))


def _ask(adapter: Provider, query: Query, reader: Reader) -> Found:
    if not adapter.has_look_up:
        return Found("This channel's settings", doubt=_NOT_OFFERED)
    try:
        adapter.secrets()
        db.release()
        return adapter.look_up(query, reader)
    except (LookUpFailed, NotConfigured) as failure:
        why = str(failure)
    except RateLimited:
        raise
    except Exception as error:
        logger.error("Looking up intent %s raised %s", query.intent_id, type(error).__name__)
        why = "The provider's answer could not be understood."
    finally:
        db.release()
    return Found(f"{adapter.label}'s records", doubt=f"{_FAILED} {why}", has_failed=True)
