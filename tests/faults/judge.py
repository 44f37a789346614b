"""Sets what the providers saw against what the ledger says, one action at a time."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.faults.mix import SETTLE_SECONDS

DUPLICATE = "Duplicates that nobody authorised"
LOST = "Acknowledged, and then lost"
FALSE_FAILURE = "Failed, with an effect"
FALSE_ACCEPTANCE = "Accepted, with no effect"
UNOWNED = "Unknown, with no owner"
UNCLAIMED = "Requests with no attempt of their own"
UNFINISHED = "Never finished"
UNVERIFIED = "Parts whose history failed `audit verify`"
BROKEN_PROMISES = (
    DUPLICATE,
    LOST,
    FALSE_FAILURE,
    FALSE_ACCEPTANCE,
    UNOWNED,
    UNCLAIMED,
    UNFINISHED,
    UNVERIFIED,
)
DROPPED = "Of those lost, held by the broker when it was emptied or stopped"

AT_RISK = "Second effects, each with its resend at risk"
TOO_LATE = "Effects that came after the lease and the settle time"
EXCUSES = (AT_RISK, TOO_LATE)

# An action is in the first of these that any of its rows is in.
STATES = {"unknown": "Unknown", "accepted": "Accepted", "closed": "Closed", "failed": "Failed"}


@dataclass(frozen=True)
class Attempt:
    claimed_at: float
    lease_until: float
    # The decision behind its permit, if that is a resend at risk: who asked, and who approved.
    signatures: tuple[str, ...] = ()


@dataclass
class Row:
    id: str
    state: str
    # None where the subject keeps no record of them.
    attempts: list[Attempt] | None = None
    is_critical: bool = False
    is_owned: bool = True
    was_closed_by_a_person: bool = False


@dataclass(frozen=True)
class Witness:
    """What the run itself knows, without asking the ledger."""

    owners: tuple[str, ...] = ()
    risked_rows: set[str] = field(default_factory=set)


def judge(actions, rows, log, witness):
    """`rows` is by action. Returns the actions on each line, once for each time it applies."""
    lines, requests = defaultdict(list), defaultdict(list)
    for seen in sorted(log, key=lambda seen: seen.at):
        requests[seen.action].append(seen)
    for action in actions:
        for line in _lines(action, rows.get(action, []), requests[action], witness):
            lines[line].append(action)
    return lines


def _lines(action, rows, requests, witness):
    effects = []
    for seen, row, attempt in _matched(rows, requests):
        if row is None or (attempt is None and row.attempts is not None):
            yield UNCLAIMED
        if seen.had_effect:
            effects.append((seen, row, attempt))
    effects.sort(key=lambda effect: effect[2].claimed_at if effect[2] else effect[0].at)
    late = {row.id for seen, row, attempt in effects if _is_too_late(seen, attempt)}
    for place, (_, row, attempt) in enumerate(effects[1:], 1):
        earlier = [row for _, row, _ in effects[:place]]
        if not attempt or None in earlier:
            yield DUPLICATE
        else:
            yield _excuse(row, attempt, witness) or (
                TOO_LATE if all(other.id in late for other in earlier) else DUPLICATE
            )
    acted = {seen.tag for seen, _, _ in effects}
    for row in rows:
        if row.state == "failed" and row.id in acted:
            yield TOO_LATE if row.id in late else FALSE_FAILURE
        if row.state == "accepted" and row.id not in acted:
            yield FALSE_ACCEPTANCE
        if not row.is_owned:
            yield UNOWNED
    states = {row.state for row in rows}
    if not rows or states - STATES.keys():
        yield UNFINISHED
    else:
        yield next(words for state, words in STATES.items() if state in states)
    is_in_sight = states & {"accepted", "failed", "unknown"}
    if not (effects or is_in_sight or any(row.was_closed_by_a_person for row in rows)):
        yield LOST


def _matched(rows, requests):
    """Each request takes the latest attempt that was claimed before it and is not yet taken."""
    by_id = {row.id: row for row in rows}
    free = {row.id: list(row.attempts or ()) for row in rows}
    for seen in requests:
        before = [attempt for attempt in free.get(seen.tag, ()) if attempt.claimed_at <= seen.at]
        if before:
            free[seen.tag].remove(before[-1])
        yield seen, by_id.get(seen.tag), before[-1] if before else None


def _is_too_late(seen, attempt):
    """The machine stalled for so long that the promise's assumptions did not hold."""
    return attempt is not None and seen.at > attempt.lease_until + SETTLE_SECONDS


def _excuse(row, attempt, witness):
    signed = set(attempt.signatures)
    is_enough = signed & set(witness.owners) and len(signed) > row.is_critical
    return AT_RISK if is_enough and row.id in witness.risked_rows else None
