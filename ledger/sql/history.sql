-- Write entries about rows, in order.
INSERT INTO ledger_history (service_id, channel_id, intent_id, version, event, actor, reason, detail)
SELECT * FROM json_to_recordset(%(rows)s::json) AS h(
    service_id bigint, channel_id bigint, intent_id uuid, version int, event text, actor text,
    reason text, detail jsonb)
