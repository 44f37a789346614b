-- A row's callers are about to be told its outcome. Identical requests that waited may go on.
WITH told AS (
    DELETE FROM ledger_unanswered WHERE intent_id = %(id)s AND awaited_until IS NOT NULL)
SELECT pg_notify(%(topic)s, %(id)s::text)
