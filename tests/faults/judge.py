"""Sets what the providers did against what the callers meant, one content at a time.

A content is known by the number of the first action that has it. A caller who repeats on purpose
means one content twice.
"""

from collections import defaultdict
from dataclasses import dataclass, field

DUPLICATE = "Effects that nobody meant or authorised"
LOST = "Meant, with no effect, no owner and no refusal"
FALSE_FAILURE = "Failed, with an effect"
FALSE_ACCEPTANCE = "Accepted, with no effect"
UNOWNED = "Cases with no owner"
UNCLAIMED = "Requests with no attempt of their own"
PAST_A_LIMIT = "Sent past a limit with no owner's release"
UNFINISHED = "Never finished"
DISAGREED = "Differences between the comparison and the judge"
UNVERIFIED = "Parts whose history failed `audit verify`"
BROKEN_PROMISES = (
    DUPLICATE,
    LOST,
    FALSE_FAILURE,
    FALSE_ACCEPTANCE,
    UNOWNED,
    UNCLAIMED,
    PAST_A_LIMIT,
    UNFINISHED,
    DISAGREED,
    UNVERIFIED,
)
DROPPED = "Of those lost, held by the broker when it was emptied or stopped"

MEANT = "Actions that callers meant"
DONE = "Done"
OWNED = "Not done, and owned or dropped by a person"
REFUSED = "Not done, and its caller saw the refusal"
AT_RISK = "Second effects, each by a person's resend at risk"


@dataclass(frozen=True)
class Attempt:
    claimed_at: float
    # The decision behind its permit, if that is a resend at risk: who asked, and who approved.
    signatures: tuple[str, ...] = ()


@dataclass
class Row:
    id: str
    state: str
    # None where the subject keeps no record of them.
    attempts: list[Attempt] | None = None
    is_critical: bool = False
    # It has an open case with an owner, or a person closed or declined it.
    is_owned: bool = False
    had_a_case_with_no_owner: bool = False
    is_past_a_limit: bool = False


@dataclass(frozen=True)
class Witness:
    """What the run itself knows, without asking the ledger."""

    # By content, how many times it was meant.
    meant: dict[int, int]
    owners: tuple[str, ...] = ()
    risked_rows: set[str] = field(default_factory=set)
    refused_rows: set[str] = field(default_factory=set)


def judge(rows, log, witness):
    """`rows` is by content. Returns the contents on each line, once for each time it applies."""
    lines, requests = defaultdict(list), defaultdict(list)
    for seen in sorted(log, key=lambda seen: seen.at):
        requests[seen.action].append(seen)
    for content in {*witness.meant, *rows, *requests}:
        meant = witness.meant.get(content, 0)
        for line in _lines(meant, rows.get(content, []), requests[content], witness):
            lines[line].append(content)
    return lines


def _lines(meant, rows, requests, witness):
    yield from [MEANT] * meant
    effects = []
    for seen, row, attempt in _matched(rows, requests):
        if row is None or (attempt is None and row.attempts is not None):
            yield UNCLAIMED
        if seen.effect and seen.changed_something:
            effects.append((seen, row, attempt))
    # A resend can overtake the request that it repeats.
    effects.sort(key=lambda effect: effect[2].claimed_at if effect[2] else effect[0].at)
    done = set()
    for seen, row, attempt in effects:
        if seen.tag not in done and len(done) < meant:
            done.add(seen.tag)
            yield DONE
        else:
            yield AT_RISK if _is_authorised(row, attempt, witness) else DUPLICATE

    # One row accounts for one missing effect.
    idle = [row for row in rows if row.id not in done]
    reasons = [
        REFUSED if row.id in witness.refused_rows else OWNED
        for row in idle
        if row.is_owned or row.id in witness.refused_rows
    ]
    yield from [*reasons, *[LOST] * meant][: meant - len(done)]

    taken = {seen.tag for seen in requests if seen.effect}
    for row in rows:
        faults = {
            FALSE_FAILURE: row.state == "failed" and row.id in taken,
            FALSE_ACCEPTANCE: row.state == "accepted" and row.id not in taken,
            UNOWNED: row.had_a_case_with_no_owner or (row.state == "unknown" and not row.is_owned),
            PAST_A_LIMIT: row.is_past_a_limit and row.id in taken,
            UNFINISHED: row.state not in ("accepted", "failed", "closed"),
        }
        yield from (line for line, applies in faults.items() if applies)


def _matched(rows, requests):
    """Each request takes the latest attempt that was claimed before it and is not yet taken."""
    by_id = {row.id: row for row in rows}
    free = {row.id: list(row.attempts or ()) for row in rows}
    for seen in requests:
        before = [attempt for attempt in free.get(seen.tag, ()) if attempt.claimed_at <= seen.at]
        if before:
            free[seen.tag].remove(before[-1])
        yield seen, by_id.get(seen.tag), before[-1] if before else None


def _is_authorised(row, attempt, witness):
    signed = set(attempt.signatures if attempt else ())
    is_enough = signed & set(witness.owners) and len(signed) > row.is_critical
    return bool(is_enough) and row.id in witness.risked_rows
