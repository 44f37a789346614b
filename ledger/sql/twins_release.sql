-- Bring back the twins that were put off for these rows, oldest first.
UPDATE ledger_intent SET due_at = created_at
WHERE id = ANY(ARRAY(
    SELECT t.id FROM ledger_intent i JOIN ledger_intent t USING (service_id, twin_hash)
    WHERE i.id = ANY(%(ids)s::uuid[]) AND t.twin_hash <> '' AND t.state = 'queued' AND NOT t.in_doubt
      AND t.due_at <= statement_timestamp() + %(put_off_for)s
    FOR NO KEY UPDATE OF t SKIP LOCKED))
RETURNING channel_id
