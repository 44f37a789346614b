-- Remove the content of locked rows, and record that. Keys and hashes stay.
WITH erased AS (
    UPDATE ledger_intent
    SET erased_at = statement_timestamp(), recipient = '', summary = '',
        result = (result - '{refused_recipients, headers, reply_base64}'::text[])
                 || '{"reply": "", "erased": true}'
    WHERE id = ANY(%(ids)s::uuid[])
    RETURNING id, service_id, channel_id, version
), payloads AS (
    UPDATE ledger_payload SET body = '', search_terms = array_to_tsvector(ARRAY(
        SELECT lower(left(term, 255)) FROM ledger_intent i, unnest(ARRAY[i.key, i.reference]) term
        WHERE i.id = intent_id AND term <> ''))
    WHERE intent_id = ANY(%(ids)s::uuid[])
), searchable AS (
    UPDATE ledger_searchtext SET labels = split_part(labels, E'\n', 1), content = ''
    WHERE intent_id = ANY(%(ids)s::uuid[])
), attempts AS (
    UPDATE ledger_attempt SET reply = '', refused_recipients = NULL
    WHERE intent_id = ANY(%(ids)s::uuid[]) AND (reply <> '' OR refused_recipients IS NOT NULL)
)
INSERT INTO ledger_history (service_id, channel_id, intent_id, version, event, actor, reason, detail)
SELECT service_id, channel_id, id, version, 'erased', %(actor)s, %(reason)s, '{}' FROM erased
