-- Claim those of the given rows that may go. The permit of one in doubt has just been checked.
-- Of a set of twins one is taken, and none while another is in flight or has an open case.
-- Rows are taken in order while the large ones fit in `most_bytes`. If the first does not, the
-- answer is one row with no intent, which says what it needs.
WITH given AS MATERIALIZED (
    SELECT id, service_id, twin_hash, due_at, resembles, i AS intent_row,
           attempt_count > 0 AND NOT (in_doubt OR bars_twins) AS is_backing_off
    FROM ledger_intent i
    WHERE id = ANY(%(ids)s::uuid[])
      -- In a CASE, so that the planner is not offered the queue's index.
      AND CASE WHEN state = 'queued' AND due_at <= %(now)s
               THEN (expires_at IS NULL OR expires_at > %(now)s)
                    AND (NOT in_doubt OR id = ANY(%(permitted)s::uuid[])) END
    FOR NO KEY UPDATE SKIP LOCKED
), due AS MATERIALIZED (
    -- This takes a lock for each action, until the commit.
    SELECT id, twin_hash, due_at FROM given
    WHERE CASE WHEN is_backing_off AND ledger_superseded_by(intent_row) IS NOT NULL THEN false
               WHEN twin_hash = '' AND resembles IS NULL THEN true
               WHEN twin_hash = '' OR ledger_twin_is_clear(id, service_id, twin_hash)
               THEN ledger_waited_behind(intent_row) IS NULL END
), measured AS MATERIALIZED (
    SELECT id, twin_hash, due_at, large_bytes, sum(large_bytes) OVER (ORDER BY due_at, id) AS so_far
    FROM due, LATERAL (
        SELECT CASE WHEN size > %(small_bytes)s THEN size ELSE 0 END AS large_bytes
        FROM (SELECT {payload_size} AS size OFFSET 0) sized) w
), picked AS (
    SELECT DISTINCT ON (coalesce(nullif(twin_hash, ''), uuid_send(id))) id FROM measured
    WHERE so_far <= %(most_bytes)s::bigint
    ORDER BY coalesce(nullif(twin_hash, ''), uuid_send(id)), due_at
), claimed AS (
    UPDATE ledger_intent i
    SET state = 'in_flight', attempt_count = attempt_count + 1, version = version + 1,
        put_off_from = NULL,
        counted_at = CASE WHEN counted_at IS NOT NULL THEN greatest(counted_at, %(now)s) END
    WHERE i.id = ANY(ARRAY(SELECT id FROM picked))
    RETURNING i.*
), used AS (
    UPDATE ledger_permit SET used_at = %(now)s
    WHERE intent_id = ANY(ARRAY(SELECT id FROM claimed WHERE in_doubt))
      AND used_at IS NULL AND revoked_at IS NULL
    RETURNING id, intent_id
), opened AS (
    INSERT INTO ledger_attempt (
        intent_id, channel_id, number, permit_id, worker, claimed_at, lease_until, destination_id,
        claim_sha256, claim_entry_id)
    SELECT c.id, c.channel_id, c.attempt_count, used.id, %(worker)s, %(now)s, %(lease_until)s,
           (SELECT ledger_add_destination(%(account)s, %(address)s, %(guarantee)s::jsonb)),
           %(claim_sha256)s,
           CASE WHEN c.version = 2 AND %(is_routine)s THEN nextval('ledger_history_id_seq') END
    FROM claimed c LEFT JOIN used ON used.intent_id = c.id
    RETURNING intent_id, key_since
), logged AS (
    INSERT INTO ledger_history (
        service_id, channel_id, intent_id, version, event, from_state, to_state, actor, detail)
    SELECT service_id, channel_id, id, version, 'claimed', 'queued', 'in_flight', %(actor)s,
           jsonb_build_object('attempt', attempt_count)
    FROM claimed WHERE version <> 2 OR NOT %(is_routine)s
)
SELECT id AS intent_id, attempt_count AS number, attempt_count - retried_after AS tries,
       reference, created_at, encode(payload_sha256, 'hex') AS payload_sha256,
       NOT in_doubt AND expires_at IS NULL AS can_wait,
       (SELECT large_bytes FROM measured WHERE id = claimed.id) AS large_bytes,
       (SELECT key_since FROM opened WHERE intent_id = claimed.id) AS key_since,
       traceparent, first_large_bytes
FROM (SELECT large_bytes AS first_large_bytes FROM measured ORDER BY due_at, id LIMIT 1) head
LEFT JOIN claimed ON true
ORDER BY due_at
