-- As caller_wrote.sql, for any of these recipients. Their rows are found by the search index, so that a job
-- which runs twice does not read all of its first run for each mail.
WITH theirs AS MATERIALIZED (
    SELECT intent_id FROM unnest(%(terms)s::text[]) term, LATERAL (
        SELECT intent_id FROM ledger_payload
        WHERE search_terms @@ array_to_tsvector(ARRAY[term])::text::tsquery OFFSET 0) found
)
SELECT EXISTS (
    SELECT FROM ledger_intent WHERE id = ANY(ARRAY(SELECT * FROM theirs WHERE intent_id > %(after)s))
       AND CASE WHEN channel_id = %(channel_id)s THEN caller = %(caller)s AND run_id = %(run_id)s
                     AND string_to_array(recipient, ', ') && %(recipients)s::text[] END
) AS wrote
