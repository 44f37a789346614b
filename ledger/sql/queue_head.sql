-- The head of a channel's queue, locked. A condition added here would let it read the whole queue.
SELECT id, in_doubt FROM ledger_intent
WHERE channel_id = %(channel_id)s AND state = 'queued' AND due_at <= %(now)s
ORDER BY due_at
LIMIT %(most)s
FOR NO KEY UPDATE SKIP LOCKED
