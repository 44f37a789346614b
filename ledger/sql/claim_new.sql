-- claim.sql for one row that this transaction recorded, which has no doubt and so needs no permit.
-- The flow's lock is held, so what the channel has open is counted in full.
WITH claimed AS (
    UPDATE ledger_intent i
    SET state = 'in_flight', attempt_count = 1, version = version + 1
    WHERE id = %(id)s AND CASE WHEN state = 'queued' AND attempt_count = 0 AND awaits = ''
        AND (expires_at IS NULL OR expires_at > statement_timestamp())
        AND {database_identity} = %(known_database)s
        AND (SELECT count(*) FROM ledger_attempt
             WHERE channel_id = %(channel_id)s AND ended_at IS NULL) < %(most_open)s
        AND (%(may_overtake)s OR id = (
            SELECT id FROM ledger_intent WHERE channel_id = %(channel_id)s AND state = 'queued'
            ORDER BY due_at LIMIT 1))
        THEN CASE WHEN twin_hash = '' AND resembles IS NULL THEN true
                  WHEN twin_hash = '' OR ledger_twin_is_clear(id, service_id, twin_hash)
                  THEN ledger_waited_behind(i) IS NULL END END
    RETURNING id, service_id, channel_id, version, created_at, expires_at
), opened AS (
    INSERT INTO ledger_attempt (
        intent_id, channel_id, number, worker, claimed_at, lease_until, destination_id,
        claim_sha256, claim_entry_id)
    SELECT id, channel_id, 1, %(worker)s, statement_timestamp(), statement_timestamp() + %(lease)s,
           (SELECT ledger_add_destination(%(account)s, %(address)s, %(guarantee)s::jsonb)),
           %(claim_sha256)s,
           CASE WHEN version = 2 AND %(is_routine)s THEN nextval('ledger_history_id_seq') END
    FROM claimed
), logged AS (
    INSERT INTO ledger_history (
        service_id, channel_id, intent_id, version, event, from_state, to_state, actor, detail)
    SELECT service_id, channel_id, id, version, 'claimed', 'queued', 'in_flight', %(actor)s,
           '{"attempt": 1}'
    FROM claimed WHERE version <> 2 OR NOT %(is_routine)s
)
SELECT created_at, statement_timestamp() AS claimed_at FROM claimed
