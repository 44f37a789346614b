-- Log repeats that were answered from the ledger.
INSERT INTO ledger_suppression (
    intent_id, service_id, channel_id, caller, run_id, outcome, next_action, returned_sha256,
    is_look_alike)
SELECT * FROM json_to_recordset(%(rows)s::json) AS s(
    intent_id uuid, service_id bigint, channel_id bigint, caller text, run_id text, outcome text,
    next_action text, returned_sha256 text, is_look_alike bool)
