-- What changes when PostgreSQL is promoted or recovered to a point in time (the timeline), or is
-- loaded from a dump (the cluster, the database or the table).
SELECT concat_ws('/', system_identifier, {timeline},
                 (SELECT oid FROM pg_database WHERE datname = current_database()),
                 'ledger_intent'::regclass::oid) AS identity
FROM pg_control_system()
