SELECT ledger_twin_bar(%(service_id)s, %(twin_hash)s, %(follows)s::uuid) AS twin
