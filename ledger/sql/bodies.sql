SELECT intent_id, body FROM ledger_payload WHERE intent_id = ANY(%(ids)s::uuid[])
