-- Note each item's outcome in order. An item that has its intent keeps it.
INSERT INTO ledger_batchitem AS item (batch_id, identity, key, intent_id, code, detail)
SELECT %(batch_id)s, identity, key, intent_id, code, detail
FROM ROWS FROM (json_to_recordset(%(rows)s::json) AS (
    identity uuid, key text, intent_id uuid, code text, detail text)) WITH ORDINALITY
ORDER BY ordinality
ON CONFLICT (batch_id, identity) DO UPDATE
SET intent_id = excluded.intent_id, code = excluded.code, detail = excluded.detail
WHERE item.intent_id IS NULL
