SELECT octet_length(body) FROM ledger_payload WHERE intent_id = due.id
