-- An erased row is found only by its key and by what is left of its reference.
WITH results AS (
    -- An earlier release left the error's text in it.
    UPDATE ledger_intent SET result = ledger_without_content(result) || '{"reply": ""}'
    WHERE id = ANY(%(ids)s::uuid[]) AND result ?| '{content, error}'
)
UPDATE ledger_payload SET body = '', search_terms = array_to_tsvector(ARRAY(
    SELECT lower(left(term, 255))
    FROM ledger_intent i, unnest(ARRAY[i.key COLLATE "default", i.reference]) term
    WHERE i.id = intent_id AND term <> ''))
WHERE intent_id = ANY(%(ids)s::uuid[])
