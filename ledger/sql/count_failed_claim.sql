-- Count one more failed claim. A failure after a quiet time begins a new run.
INSERT INTO ledger_stall AS s (channel_id, since, last_at, failures, cause)
VALUES (%(channel_id)s, statement_timestamp(), statement_timestamp(), 1, %(cause)s)
ON CONFLICT (channel_id) DO UPDATE
SET since = CASE WHEN s.last_at > excluded.last_at - %(quiet)s THEN s.since ELSE excluded.since END,
    failures = CASE WHEN s.last_at > excluded.last_at - %(quiet)s THEN s.failures + 1 ELSE 1 END,
    last_at = excluded.last_at, cause = excluded.cause
