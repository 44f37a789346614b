-- Record that a caller is given a row's answer: add its key as an alias, and clear the owed answer.
-- A row takes only one presumed retry's key, so `is_given` is false for a second.
WITH aliased AS (
    INSERT INTO ledger_alias (channel_id, key, intent_id, is_presumed_retry)
    SELECT %(channel_id)s, %(alias)s::text, %(id)s, %(is_presumed_retry)s WHERE %(alias)s::text <> ''
    ON CONFLICT DO NOTHING
    RETURNING true
), given AS (
    SELECT NOT %(is_presumed_retry)s OR EXISTS (SELECT FROM aliased) AS is_given
), no_longer_owed AS (
    DELETE FROM ledger_owedanswer
    WHERE intent_id = %(id)s AND %(is_outcome)s AND (SELECT is_given FROM given)
)
SELECT is_given FROM given
