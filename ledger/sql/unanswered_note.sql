-- Once a caller has gone without its answer, no later request takes that back.
INSERT INTO ledger_unanswered AS note (intent_id, channel_id, key, content_key, awaited_until)
VALUES (%(intent_id)s, %(channel_id)s, %(key)s, %(content_key)s,
        statement_timestamp() + %(awaited_for)s::interval)
ON CONFLICT (intent_id, key) DO UPDATE SET awaited_until = NULL WHERE excluded.awaited_until IS NULL
