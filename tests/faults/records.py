"""Reads the ledger at the end of a run, for the judge, the scorecard and whoever must debug it."""

import re
from collections import defaultdict
from math import inf

from tests.faults import judge, mix
from tests.faults.providers import ACTION
from tests.support import stored

ATTEMPTS = """
    SELECT a.intent_id::text, extract(epoch FROM claimed_at)::float8,
        extract(epoch FROM lease_until)::float8, d.decided_by, d.reviewed_by
    FROM ledger_attempt a LEFT JOIN ledger_permit p ON p.id = a.permit_id
    LEFT JOIN reconciliation_decision d ON d.id = p.decision_id AND d.intent_id = a.intent_id
        AND d.action = 'resend_at_risk' AND d.status = 'applied' AND p.after_attempt = a.number - 1
    ORDER BY a.number
"""
ROWS = """
    SELECT concat_ws(' ', i.key, i.recipient, p.body), i.id::text, i.state, h.name
    FROM ledger_intent i JOIN ledger_channel h ON h.id = i.channel_id
    LEFT JOIN ledger_payload p ON p.intent_id = i.id WHERE NOT h.is_reserved
"""
MARKS = {
    "was_closed_by_a_person": "reconciliation_decision WHERE action = 'close'",
}
CASES = """
    SELECT c.intent_id::text, h.name, extract(epoch FROM closed_at - opened_at)::float8,
        (SELECT extract(epoch FROM min(recorded_at))::float8 FROM reconciliation_evidence e
            WHERE e.intent_id = c.intent_id AND e.origin = 'person')
    FROM reconciliation_case c JOIN ledger_channel h ON h.id = c.channel_id
    WHERE NOT h.is_reserved AND kind = 'unknown'
"""
DONE = """
    SELECT '`' || action || '`, ' || CASE WHEN plan_id IS NOT NULL THEN 'by a plan'
        WHEN decided_by LIKE '%:%' THEN 'automatic'
        WHEN needs_approval THEN 'asked for and ' || status ELSE 'by one person' END, count(*)
    FROM reconciliation_decision GROUP BY 1
    UNION ALL SELECT 'Retries', count(*) FROM ledger_history WHERE event = 'retried'
    UNION ALL SELECT 'Plans run', count(*) FROM reconciliation_plan WHERE status = 'done'
"""
TABLES = (
    *(f"ledger_{name}" for name in ("attempt", "permit", "history", "owedanswer")),
    *(f"reconciliation_{name}" for name in ("case", "evidence", "decision", "lookup", "planitem")),
)


def rows(sql, *, unowned, store_key):
    """By action."""
    attempts, found = defaultdict(list), defaultdict(list)
    for row, claimed_at, lease_until, *people in sql.execute(ATTEMPTS):
        attempts[row].append(judge.Attempt(claimed_at, lease_until, tuple(filter(None, people))))
    marks = {name: _ids(sql, source) for name, source in MARKS.items()}
    unowned = unowned | _ids(sql, "reconciliation_case WHERE owner_id IS NULL")
    decrypted = stored.decrypter(sql, store_key)
    for content, row, state, channel in sql.execute(ROWS):
        action = (named := re.search(ACTION, decrypted(content))) and int(named[1])
        facts = {name: row in marked for name, marked in marks.items()}
        facts |= {"is_critical": mix.CHANNELS[channel].is_critical, "is_owned": row not in unowned}
        found[action].append(judge.Row(row, state, attempts[row], **facts))
    return found


def unknowns(sql, log):
    """By what the provider offers. For each case its seconds, or None if it needed a person."""
    acted_at = {seen.tag: seen.at for seen in reversed(log) if seen.had_effect}
    found = defaultdict(list)
    for row, name, seconds, touched_at in sql.execute(CASES):
        channel = mix.CHANNELS[name]
        kind = "keys" if channel.has_keys else "records" if channel.has_records else "neither"
        if kind == "records":
            had_acted = acted_at.get(row, inf) < (touched_at or inf)
            kind += ", acted" if had_acted else ", did not act"
        found[kind].append(None if touched_at or seconds is None else round(seconds, 2))
    return found


def needed_a_person_despite_keys(sql):
    cases = sql.execute(CASES)
    return [row for row, name, _, touched_at in cases if touched_at and mix.CHANNELS[name].has_keys]


def everything_about(sql, row):
    def read(table, column):
        query = f"SELECT to_jsonb(t) FROM {table} t WHERE {column} = %s"
        return [record for [record] in sql.execute(query, [row])]

    return {"row": read("ledger_intent", "id"), **{t: read(t, "intent_id") for t in TABLES}}


def _ids(sql, source):
    return {row for [row] in sql.execute(f"SELECT intent_id::text FROM {source}")}
