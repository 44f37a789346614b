-- Queued rows that should no longer wait: the action or its permit has expired.
(SELECT id FROM ledger_intent
 WHERE state = 'queued' AND expires_at <= statement_timestamp() ORDER BY expires_at LIMIT 500)
UNION
(SELECT intent_id FROM ledger_permit
 WHERE used_at IS NULL AND revoked_at IS NULL AND expires_at <= statement_timestamp() LIMIT 500)
