-- A receipt, for whoever has just stored an answer. Other callers who wait for the row are told.
-- Workers are woken if the channel has a queue, which may have been waiting for this call's place.
SELECT receipt.*, pg_notify(%(waiters)s, id::text), (
    SELECT pg_notify(%(workers)s, channel_id::text) FROM (
        SELECT channel_id FROM ledger_intent
        WHERE channel_id = %(channel_id)s AND state = 'queued' AND %(wakes_workers)s
        ORDER BY due_at LIMIT 1) head) AS woken
FROM {receipt} receipt
