-- Move rows that no claim can take from the head of the queue: those that have expired, which the
-- sweep closes, and those with a twin that is in flight or has an open case.
-- That twin is locked, so whoever moves it on sees this commit, and `ledger_release_twins` brings
-- the row back. If the twin is being changed now, the row is postponed only briefly.
WITH head AS MATERIALIZED (
    SELECT i.id, i.expires_at <= %(now)s AS has_expired, (
        SELECT (array_agg(t.id) FILTER (
            WHERE t.service_id = i.service_id AND t.id <> i.id AND t.state <> 'closed'))[1]
        FROM ledger_intent t
        WHERE t.twin_hash = i.twin_hash AND t.twin_hash <> ''
          AND (t.state = 'in_flight' OR t.in_doubt)) AS twin
    FROM ledger_intent i WHERE i.id = ANY(ARRAY(SELECT id FROM {queue_head} due))
), held AS MATERIALIZED (
    SELECT id FROM ledger_intent
    WHERE id = ANY(ARRAY(SELECT twin FROM head))
      AND CASE WHEN in_doubt THEN state <> 'closed' ELSE state = 'in_flight' END
    FOR SHARE SKIP LOCKED
)
UPDATE ledger_intent i
SET put_off_from = coalesce(put_off_from, due_at),
    due_at = %(now)s + CASE WHEN h.has_expired OR h.twin IN (SELECT id FROM held)
                            THEN %(longest)s ELSE %(briefly)s END
FROM head h
WHERE i.id = ANY(ARRAY(SELECT id FROM head WHERE has_expired OR twin IS NOT NULL)) AND i.id = h.id
RETURNING i.id
