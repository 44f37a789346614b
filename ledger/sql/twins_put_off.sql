-- Take due rows out of the queue for a while, if a twin of theirs has an open case.
UPDATE ledger_intent SET due_at = statement_timestamp() + %(put_off_for)s
WHERE id = ANY(ARRAY(
    SELECT id FROM ledger_intent i
    WHERE channel_id = %(channel_id)s AND state = 'queued' AND due_at <= statement_timestamp()
      AND twin_hash <> '' AND (
          SELECT bool_or(t.service_id = i.service_id AND t.id <> i.id AND t.state <> 'closed')
          FROM ledger_intent t WHERE t.twin_hash = i.twin_hash AND t.twin_hash <> '' AND t.in_doubt)
    FOR NO KEY UPDATE SKIP LOCKED))
