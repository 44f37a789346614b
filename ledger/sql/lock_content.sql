-- Advisory locks, held until the commit. 1 is per service, and excludes a retry of a failed row (see
-- twin_lock.sql). 3 serialises requests with the same content, and 4 those under one channel's budget.
SELECT (SELECT count(pg_advisory_xact_lock_shared(1, service))
        FROM unnest(%(services)s::int[]) service),
       (SELECT count(pg_advisory_xact_lock(3, slot)) FROM unnest(%(slots)s::int[]) slot),
       (SELECT count(pg_advisory_xact_lock(4, channel)) FROM unnest(%(budgeted)s::int[]) channel)
