-- The intents that hold these keys.
SELECT i.*
FROM json_to_recordset(%(wanted)s::json) AS wanted(channel_id bigint, key text), LATERAL (
    SELECT id, channel_id, key, holds_key, fingerprint, state, in_doubt, result::text, settled_at,
           cleared_through, refusal_was_handed, bars_twins
    FROM ledger_intent
    WHERE channel_id = wanted.channel_id AND key = wanted.key AND holds_key
    LIMIT 1) i
