-- A subquery of claim.sql: a payload's plain size, from its ciphertext's header.
SELECT coalesce(substring(substr(body, 1, 30), '^siv:\d+:(\d+):')::int, octet_length(body))
FROM ledger_payload WHERE intent_id = due.id
