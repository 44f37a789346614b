"""Reads the ledger at the end of a run, for the judge, the scorecard and whoever must debug it."""

import re
from collections import Counter, defaultdict
from math import inf

from tests.faults import judge, mix
from tests.faults.people import OWNERS, SUPPORT
from tests.faults.providers import ACTION
from tests.support import stored

ATTEMPTS = """
    SELECT a.intent_id::text, extract(epoch FROM claimed_at)::float8, d.decided_by, d.reviewed_by
    FROM ledger_attempt a LEFT JOIN ledger_permit p ON p.id = a.permit_id
    LEFT JOIN reconciliation_decision d ON d.id = p.decision_id AND d.intent_id = a.intent_id
        AND d.action = 'resend_at_risk' AND d.status = 'applied' AND p.after_attempt = a.number - 1
    ORDER BY a.number
"""
# Whichever of these has the number of the row's content.
CONTENT = "concat_ws(' ', i.summary, p.body)"
ROWS = f"""
    SELECT {CONTENT}, i.id::text, i.state, h.name
    FROM ledger_intent i JOIN ledger_channel h ON h.id = i.channel_id
    LEFT JOIN ledger_payload p ON p.intent_id = i.id WHERE NOT h.is_reserved ORDER BY i.id
"""
OWNED = """
    reconciliation_case WHERE closed_at IS NULL AND owner_id IS NOT NULL
    UNION SELECT intent_id::text FROM reconciliation_decision
    WHERE action IN ('close', 'decline') AND status = 'applied'
"""
RELEASED = "reconciliation_decision WHERE action = 'release' AND decided_by LIKE 'owner_'"
# A case counts if a person checked, decided or retried its row, or still has it.
WORK = """
    SELECT h.name, kind, count(*)
    FROM reconciliation_case c JOIN ledger_channel h ON h.id = c.channel_id
    WHERE NOT h.is_reserved AND (c.closed_at IS NULL OR EXISTS (
        SELECT FROM ledger_history e WHERE e.intent_id = c.intent_id AND e.actor = ANY(%s)))
    GROUP BY 1, 2
"""
CASES = """
    SELECT c.intent_id::text, h.name, extract(epoch FROM closed_at - opened_at)::float8,
        (SELECT extract(epoch FROM min(recorded_at))::float8 FROM reconciliation_evidence e
            WHERE e.intent_id = c.intent_id AND e.origin = 'person')
    FROM reconciliation_case c JOIN ledger_channel h ON h.id = c.channel_id
    WHERE NOT h.is_reserved AND kind = 'unknown'
"""
DONE = """
    SELECT '`' || action || '`, ' || CASE WHEN plan_id IS NOT NULL THEN 'by a plan'
        WHEN decided_by NOT IN (SELECT username FROM auth_user) THEN 'automatic'
        WHEN needs_approval THEN 'asked for and ' || status ELSE 'by one person' END, count(*)
    FROM reconciliation_decision GROUP BY 1
    UNION ALL SELECT 'Retries', count(*) FROM ledger_history WHERE event = 'retried'
    UNION ALL SELECT 'Plans run', count(*) FROM reconciliation_plan WHERE status = 'done'
"""
TABLES = (
    *(f"ledger_{name}" for name in ("attempt", "permit", "history", "owedanswer", "suppression")),
    *(f"reconciliation_{name}" for name in ("case", "evidence", "decision", "lookup", "planitem")),
)


def content(text, decrypted):
    return int(re.search(ACTION, decrypted(text))[1])


def rows(sql, *, unowned, store_key, budget):
    """By content."""
    attempts, found = defaultdict(list), defaultdict(list)
    for row, claimed_at, *people in sql.execute(ATTEMPTS):
        attempts[row].append(judge.Attempt(claimed_at, tuple(filter(None, people))))
    owned, released = _ids(sql, OWNED), _ids(sql, RELEASED)
    unowned = unowned | _ids(sql, "reconciliation_case WHERE owner_id IS NULL")
    decrypted = stored.decrypter(sql, store_key)
    for text, row_id, state, channel in sql.execute(ROWS):
        row, number = judge.Row(row_id, state, attempts[row_id]), content(text, decrypted)
        row.is_owned, row.had_a_case_with_no_owner = row_id in owned, row_id in unowned
        row.is_critical = mix.CHANNELS[channel].policy == mix.LIMITS
        if row.is_critical and row_id not in released:
            budget -= state == "accepted"
            row.is_past_a_limit = mix.cents(number) > mix.APPROVE_ABOVE or budget < 0
        found[number].append(row)
    return found


def work(sql):
    """By policy, how many cases of each kind needed a person."""
    found = {policy: Counter() for policy in mix.POLICIES}
    for channel, kind, count in sql.execute(WORK, [[*SUPPORT, *OWNERS]]):
        found[mix.CHANNELS[channel].policy][kind] += count
    return found


def unknowns(sql, log):
    """By what can settle them unaided. For each case its seconds, or None if it needed a person."""
    acted_at = {seen.tag: seen.at for seen in reversed(log) if seen.effect}
    found = defaultdict(list)
    for row, name, seconds, touched_at in sql.execute(CASES):
        channel = mix.CHANNELS[name]
        kind = "records" if channel.has_records else "neither"
        if channel.policy == mix.AUTO_REPLAY:
            kind = "replays"
        if kind == "records":
            had_acted = acted_at.get(row, inf) < (touched_at or inf)
            kind += ", acted" if had_acted else ", did not act"
        found[kind].append(None if touched_at or seconds is None else round(seconds, 2))
    return found


def everything_about(sql, row):
    def read(table, column):
        query = f"SELECT to_jsonb(t) FROM {table} t WHERE {column} = %s"
        return [record for [record] in sql.execute(query, [row])]

    return {"row": read("ledger_intent", "id"), **{t: read(t, "intent_id") for t in TABLES}}


def _ids(sql, source):
    return {row for [row] in sql.execute(f"SELECT intent_id::text FROM {source}")}
