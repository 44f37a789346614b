-- Remove the content of locked rows, and record that. Keys and hashes stay.
WITH erased AS (
    UPDATE ledger_intent
    SET erased_at = statement_timestamp(), recipient = '', summary = '', salt = {content_digest},
        result = ledger_without_content(result) || '{"reply": "", "erased": true}'
    WHERE id = ANY(%(ids)s::uuid[])
    RETURNING id, service_id, channel_id, version
), searchable AS (
    UPDATE ledger_searchtext SET labels = split_part(labels, E'\n', 1), content = ''
    WHERE intent_id = ANY(%(ids)s::uuid[])
), attempts AS (
    UPDATE ledger_attempt SET reply = '', refused_recipients = NULL
    WHERE intent_id = ANY(%(ids)s::uuid[]) AND (reply <> '' OR refused_recipients IS NOT NULL)
)
INSERT INTO ledger_history (service_id, channel_id, intent_id, version, event, actor, reason, detail)
SELECT service_id, channel_id, id, version, 'erased', %(actor)s, %(reason)s, '{}' FROM erased
