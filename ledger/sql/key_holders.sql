-- The intents that hold these keys, or that have them as aliases.
SELECT wanted.key AS wanted_key, i.*
FROM json_to_recordset(%(wanted)s::json) AS wanted(channel_id bigint, key text, may_be_alias bool),
LATERAL (
    SELECT id, channel_id, key, holds_key, fingerprint, content_hash, state, in_doubt, result::text,
           settled_at, cleared_through, refusal_was_handed, bars_twins, closed_reason, awaits,
           resembles, reference, purpose, recipient
    FROM ledger_intent
    WHERE id = coalesce(
        (SELECT id FROM ledger_intent
         WHERE channel_id = wanted.channel_id AND key = wanted.key AND holds_key),
        (SELECT intent_id FROM ledger_alias
         WHERE may_be_alias AND channel_id = wanted.channel_id AND key = wanted.key))
    LIMIT 1) i
