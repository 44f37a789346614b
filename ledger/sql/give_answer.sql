-- A row's answer is about to leave. It goes to one further key only, and so that may be refused.
WITH aliased AS (
    INSERT INTO ledger_alias (channel_id, key, intent_id, is_presumed_retry)
    SELECT %(channel_id)s, %(alias)s::text, %(id)s, %(is_presumed_retry)s WHERE %(alias)s::text <> ''
    ON CONFLICT DO NOTHING
    RETURNING true
), given AS (
    SELECT NOT %(is_presumed_retry)s OR EXISTS (SELECT FROM aliased) AS is_given
), paid AS (
    DELETE FROM ledger_owedanswer
    WHERE intent_id = %(id)s AND %(is_outcome)s AND (SELECT is_given FROM given)
)
SELECT is_given FROM given
