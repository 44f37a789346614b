-- Move the oldest rows into the index of trigrams. One that is being erased waits for the next pass.
UPDATE ledger_searchtext SET is_indexed = true
WHERE intent_id = ANY(ARRAY(
    SELECT intent_id FROM ledger_searchtext WHERE NOT is_indexed
    ORDER BY intent_id LIMIT %(most)s FOR NO KEY UPDATE SKIP LOCKED))
RETURNING 1
