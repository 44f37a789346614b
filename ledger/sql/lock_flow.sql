-- Lock a channel's flow. PostgreSQL ends the session of a holder that freezes, which would
-- otherwise stop the channel.
SELECT f.channel_id, unknowns_in_a_row, paused_at, paused_by, next_probe_at, probes,
       resumed_at, next_slot_at, refusals_in_a_row, site AS known_database, c::text AS channel,
       may_hold_repeats, statement_timestamp() AS asked_at,
       EXISTS (SELECT FROM ledger_stall WHERE channel_id = f.channel_id) AS has_stalled,
       set_config('idle_in_transaction_session_timeout', %(idle_timeout)s, true) AS settings
FROM ledger_flow f JOIN ledger_channel c ON c.id = f.channel_id
WHERE f.channel_id = %(channel_id)s
FOR NO KEY UPDATE OF f
