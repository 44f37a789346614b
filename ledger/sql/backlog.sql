-- What a channel has open and waiting. Read after its flow is locked, so the count is exact.
SELECT statement_timestamp() AS now,
       (SELECT count(*) FROM ledger_attempt
        WHERE channel_id = %(channel_id)s AND ended_at IS NULL) AS open_calls,
       (SELECT min(due_at) FROM ledger_intent
        WHERE channel_id = %(channel_id)s AND state = 'queued') AS next_due_at,
       (SELECT min(due_at) FROM ledger_intent
        WHERE channel_id = %(channel_id)s AND state = 'queued' AND in_doubt) AS next_permit_at
