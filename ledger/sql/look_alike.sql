-- The newest row with this content. One that was dropped while it was being asked about does not
-- count, or the row that it looked like would be forgotten. Nor does a twin that had no effect.
SELECT i.*, statement_timestamp() AS now,
       CASE WHEN settled_at IS NOT NULL AND NOT in_doubt THEN settled_at
            ELSE greatest((SELECT created_at FROM ledger_intent WHERE id = i.id),
                          (SELECT max(coalesce(last_at, at)) FROM ledger_suppression
                           WHERE intent_id = i.id))
       END AS since,
       EXISTS (SELECT FROM ledger_owedanswer WHERE intent_id = i.id) AS owes_its_answer,
       EXISTS (SELECT FROM ledger_alias
               WHERE intent_id = i.id AND is_presumed_retry) AS has_a_further_key
FROM unnest(%(contents)s::text[]) hex, decode(hex, 'hex') content, LATERAL (
    SELECT id, channel_id, key, holds_key, fingerprint, content_hash, state, in_doubt, result::text,
           settled_at, cleared_through, refusal_was_handed, bars_twins, closed_reason, awaits,
           resembles, reference, purpose, recipient
    FROM ledger_intent
    WHERE coalesce(content_hash, fingerprint) = content
      AND CASE WHEN service_id = %(service_id)s
               THEN (channel_id = %(channel_id)s OR %(is_twin)s AND twin_hash <> '')
                    AND NOT (awaits = 'look_alike' AND closed_reason IN ('cancelled', 'expired'))
                    AND (NOT %(is_twin)s OR state = 'accepted' OR in_doubt OR awaits = 'look_alike'
                         OR settled_at IS NULL AND %(or_open)s) END
    ORDER BY id DESC LIMIT 1) i
ORDER BY i.id DESC LIMIT 1
