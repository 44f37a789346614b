-- What a legal hold kept of a service's sensitive payloads.
SELECT ledger_remove_payload(i) FROM ledger_intent i
WHERE service_id = %(service_id)s AND is_sensitive AND state IN ('accepted', 'closed')
