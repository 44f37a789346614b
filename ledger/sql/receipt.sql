-- A receipt's fields, and whether an attempt is open or about to start.
SELECT i.id, i.key, c.name AS channel, i.state, i.in_doubt, i.result, i.awaits, i.resembles,
       i.state = 'in_flight' OR (
           i.state = 'queued' AND f.paused_at IS NULL AND c.provider <> 'caller'
           -- A twin's call ends soon, but its case may take hours.
           AND CASE WHEN i.put_off_from IS NULL THEN i.due_at <= statement_timestamp() ELSE (
               SELECT bool_or(t.service_id = i.service_id AND t.state <> 'closed') IS NOT TRUE
               FROM ledger_intent t
               WHERE t.twin_hash = i.twin_hash AND t.twin_hash <> '' AND t.in_doubt) END
       ) AS outcome_is_near
FROM ledger_intent i
JOIN ledger_channel c ON c.id = i.channel_id
JOIN ledger_flow f ON f.channel_id = i.channel_id
WHERE i.id = %(id)s
