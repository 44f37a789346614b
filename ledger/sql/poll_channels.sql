-- The channels with due rows or expired leases. Cheap enough to run every second on an idle system.
SELECT * FROM (
    SELECT f.channel_id,
           (SELECT lease_until FROM ledger_attempt
            WHERE channel_id = f.channel_id AND ended_at IS NULL
            ORDER BY lease_until LIMIT 1) <= statement_timestamp() AS has_expired_leases,
           c.provider <> 'caller' AND (f.paused_at IS NULL OR f.next_probe_at <= soon)
           AND (f.next_slot_at IS NULL OR f.next_slot_at <= soon OR c.rate_limit IS NULL
                OR f.paused_at IS NOT NULL) AND (
               SELECT due_at FROM ledger_intent WHERE channel_id = f.channel_id AND state = 'queued'
               ORDER BY due_at LIMIT 1) <= soon AS has_work
    FROM ledger_flow f JOIN ledger_channel c ON c.id = f.channel_id,
         LATERAL (SELECT statement_timestamp() + interval '2 seconds' AS soon) s
    OFFSET 0
) channels
WHERE has_expired_leases OR has_work
