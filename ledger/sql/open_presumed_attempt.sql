-- Open one attempt that stands for any that a restore has lost. The rows' locks are held.
WITH claimed AS (
    UPDATE ledger_intent
    SET state = 'in_flight', attempt_count = attempt_count + 1, version = version + 1,
        put_off_from = NULL
    WHERE id = ANY(%(ids)s::uuid[]) AND state = 'queued'
    RETURNING id, service_id, channel_id, attempt_count, version
), opened AS (
    INSERT INTO ledger_attempt (
        intent_id, channel_id, number, worker, claimed_at, lease_until, destination_id)
    SELECT id, channel_id, attempt_count, %(actor)s, statement_timestamp(), statement_timestamp(),
           (SELECT ledger_add_destination(%(account)s, %(address)s, %(guarantee)s::jsonb))
    FROM claimed
)
INSERT INTO ledger_history (
    service_id, channel_id, intent_id, version, event, from_state, to_state, actor, detail)
SELECT service_id, channel_id, id, version, 'presumed', 'queued', 'in_flight', %(actor)s,
       jsonb_build_object('attempt', attempt_count)
FROM claimed
