-- A receipt's fields, and whether an attempt is open or about to start.
SELECT i.id, i.key, c.name AS channel, i.state, i.in_doubt, i.result,
       i.state = 'in_flight' OR (
           i.state = 'queued' AND i.due_at <= statement_timestamp() AND f.paused_at IS NULL
           AND c.provider <> 'caller'
       ) AS outcome_is_near
FROM ledger_intent i
JOIN ledger_channel c ON c.id = i.channel_id
JOIN ledger_flow f ON f.channel_id = i.channel_id
WHERE i.id = %(id)s
