-- Remove the settled rows' sensitive payloads that a service's legal hold had kept.
SELECT ledger_remove_payload(i) FROM ledger_intent i
WHERE service_id = %(service_id)s AND is_sensitive AND state IN ('accepted', 'closed')
