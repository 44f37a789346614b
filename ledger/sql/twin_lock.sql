-- Exclude every submission that could record a twin or look-alike in this service.
SELECT pg_advisory_xact_lock(1, %(service_id)s::int)
