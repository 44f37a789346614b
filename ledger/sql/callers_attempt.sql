-- A row, and the attempt that a caller's claim opened on it, if it opened one.
SELECT c::text AS channel, a.number, a.number - i.retried_after AS tries,
       a.ended_at IS NULL AND a.lease_until <= statement_timestamp() AS is_overdue,
       coalesce(a.claimed_at > f.paused_at, false) AS is_probe,
       EXISTS (SELECT FROM ledger_owedanswer WHERE intent_id = i.id) AS is_owed
FROM ledger_intent i
JOIN ledger_channel c ON c.id = i.channel_id
JOIN ledger_flow f ON f.channel_id = i.channel_id
LEFT JOIN LATERAL (SELECT number, claimed_at, lease_until, ended_at FROM ledger_attempt
                   WHERE intent_id = i.id AND claim_sha256 = %(digest)s
                   ORDER BY number LIMIT 1) a ON true
WHERE i.id = %(id)s
