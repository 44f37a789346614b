SELECT pg_advisory_xact_lock(1, %(service_id)s::int)
