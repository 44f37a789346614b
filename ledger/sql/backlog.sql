-- What a channel has open and waiting. Read after its flow is locked, so no claim is missed.
-- With min(), the planner may read the whole queue, which its statistics say is empty.
SELECT statement_timestamp() AS now, {database_identity} AS database,
       (SELECT count(*) FROM ledger_attempt
        WHERE channel_id = %(channel_id)s AND ended_at IS NULL) AS open_calls,
       (SELECT due_at FROM ledger_intent WHERE channel_id = %(channel_id)s AND state = 'queued'
        ORDER BY due_at LIMIT 1) AS next_due_at
