-- Notify the workers, unless the channel's queue is empty or only waits for approval.
SELECT pg_notify(%(topic)s, channel_id::text) FROM (
    SELECT channel_id, awaits FROM ledger_intent
    WHERE channel_id = %(channel_id)s AND state = 'queued'
    ORDER BY due_at LIMIT 1) head
WHERE awaits = ''
