-- Write the outcomes of attempts that still hold their claim. The attempt's number is the fencing token.
-- An answer missing from the result came too late, was written before, or is not routine.
WITH answers AS (
    SELECT * FROM json_to_recordset(%(rows)s::json) AS a(
        intent_id uuid, number int, outcome text, stage text, status int, provider_id text,
        message_id text, reply text, error text, result jsonb, retry_in_seconds float8,
        temporary bool, is_uncounted bool, refused_recipients jsonb, value numeric, currency text)
), held AS MATERIALIZED (
    SELECT a.*, i.version, i.in_doubt AS was_in_doubt,
           a.value IS NOT NULL AND NOT i.is_sensitive
               AND (i.amount IS NULL OR i.gist_is_content) AS has_the_amount,
           CASE WHEN a.outcome = 'accepted' THEN 'accepted'
                -- A refusal speaks for its own attempt only.
                WHEN a.outcome = 'unknown' OR i.in_doubt THEN 'unknown'
                WHEN a.retry_in_seconds IS NOT NULL THEN 'queued'
                ELSE 'failed' END AS next_state
    FROM answers a JOIN ledger_intent i ON i.id = a.intent_id
    WHERE i.id = ANY(%(ids)s::uuid[]) AND i.state = 'in_flight' AND i.attempt_count = a.number
      AND (NOT %(routine_only)s OR NOT i.in_doubt AND (
          SELECT unknowns_in_a_row = 0 AND refusals_in_a_row = 0
          FROM ledger_flow WHERE channel_id = %(channel_id)s))
    ORDER BY i.id
    FOR NO KEY UPDATE OF i
), ended AS (
    UPDATE ledger_attempt t
    SET ended_at = statement_timestamp(), outcome = h.outcome, stage = h.stage, status = h.status,
        answered_at = CASE WHEN %(answered)s THEN statement_timestamp() END,
        provider_id = h.provider_id, message_id = h.message_id, reply = h.reply, error = h.error,
        refused_recipients = h.refused_recipients,
        -- Its error is the only text that is sealed and may be erased.
        salt = CASE WHEN h.error <> '' THEN t.salt END,
        accept_entry_id = CASE
            WHEN h.next_state = 'accepted' AND h.version = 2 AND h.error = ''
                 AND t.claim_entry_id IS NOT NULL
                 AND %(actor)s = CASE t.claim_sha256 WHEN '' THEN 'system:worker' ELSE t.worker END
            THEN nextval('ledger_history_id_seq') END
    FROM held h
    WHERE t.intent_id = ANY(%(ids)s::uuid[]) AND t.intent_id = h.intent_id AND t.number = h.number
    RETURNING t.intent_id, t.accept_entry_id
), moved AS (
    UPDATE ledger_intent i
    SET state = h.next_state, version = i.version + 1, in_doubt = h.next_state = 'unknown',
        bars_twins = i.bars_twins AND h.next_state <> 'failed',
        amount = CASE WHEN has_the_amount THEN h.value ELSE i.amount END,
        currency = CASE WHEN has_the_amount THEN h.currency ELSE i.currency END,
        gist_is_content = i.gist_is_content OR has_the_amount,
        retried_after = i.retried_after + h.is_uncounted::int,
        result = CASE WHEN h.next_state IN ('accepted', 'failed') THEN h.result END,
        settled_at = CASE WHEN h.next_state IN ('accepted', 'failed') THEN statement_timestamp() END,
        due_at = CASE WHEN h.next_state = 'queued'
                      THEN statement_timestamp() + h.retry_in_seconds * interval '1 second'
                      ELSE i.due_at END
    FROM held h
    WHERE i.id = ANY(%(ids)s::uuid[]) AND i.id = h.intent_id
    RETURNING i.id, i.service_id, i.channel_id, i.version, i.state, h.was_in_doubt, h.number,
              h.outcome, h.status, h.error, h.temporary, i.key,
              CASE WHEN %(is_alone)s THEN i.result END AS result
), logged AS (
    INSERT INTO ledger_history (
        service_id, channel_id, intent_id, version, event, from_state, to_state, actor, reason,
        detail)
    SELECT service_id, channel_id, id, version,
           CASE WHEN NOT %(answered)s THEN 'lease_expired'
                WHEN temporary AND state = 'failed' THEN 'exhausted'
                ELSE outcome END,
           'in_flight', state, %(actor)s, error, jsonb_build_object('attempt', number, 'status', status)
    FROM moved WHERE id NOT IN (SELECT intent_id FROM ended WHERE accept_entry_id IS NOT NULL)
)
SELECT id, number, state, was_in_doubt, key, result FROM moved
