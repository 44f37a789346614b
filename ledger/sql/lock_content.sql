-- Requests with one content take turns, as do those under one channel's budgets, and none is
-- recorded unseen by a retry of a failed row.
SELECT (SELECT count(pg_advisory_xact_lock_shared(1, service))
        FROM unnest(%(services)s::int[]) service),
       (SELECT count(pg_advisory_xact_lock(3, slot)) FROM unnest(%(slots)s::int[]) slot),
       (SELECT count(pg_advisory_xact_lock(4, channel)) FROM unnest(%(budgeted)s::int[]) channel)
