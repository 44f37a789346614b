-- Write transitions for rows whose locks are held, each with its history.
WITH moved AS (
    UPDATE ledger_intent i
    SET state = %(to)s, version = i.version + 1, in_doubt = m.in_doubt, result = m.result,
        cleared_through = m.cleared_through, retried_after = m.retried_after, due_at = m.due_at,
        closed_reason = m.closed_reason, bars_twins = m.bars_twins,
        withdrawn_through = m.withdrawn_through, put_off_from = NULL,
        awaits = m.awaits, resembles = m.resembles, is_second = m.is_second,
        settled_at = CASE WHEN %(settles)s THEN statement_timestamp() END
    FROM json_to_recordset(%(rows)s::json) AS m(
        id uuid, state text, version int, in_doubt bool, result jsonb, cleared_through int,
        retried_after int, due_at timestamptz, closed_reason text, bars_twins bool,
        withdrawn_through int, awaits text, resembles uuid, is_second bool)
    WHERE i.id = ANY(%(ids)s::uuid[]) AND i.id = m.id AND i.version = m.version
    RETURNING i.id, i.service_id, i.channel_id, i.version, i.settled_at, m.state AS from_state
), logged AS (
    INSERT INTO ledger_history (
        service_id, channel_id, intent_id, version, event, from_state, to_state, actor, reason,
        detail)
    SELECT service_id, channel_id, id, version, %(event)s, from_state, %(to)s, %(actor)s,
           %(reason)s, %(detail)s::jsonb
    FROM moved
)
SELECT settled_at FROM moved
