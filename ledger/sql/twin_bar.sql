-- The twin, if any, that bars a new row with this twin hash.
SELECT ledger_twin_bar(%(service_id)s, decode(%(twin_hash)s, 'hex'), %(follows)s::uuid) AS twin
