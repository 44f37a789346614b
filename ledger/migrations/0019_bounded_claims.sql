-- When a row stops holding its twins back, the next one on each channel returns to its place in the
-- queue. That one brings back the next in its turn.
CREATE FUNCTION ledger_release_twins() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    twin uuid;
    channel bigint := 0;
BEGIN
    LOOP
        SELECT id, channel_id INTO twin, channel FROM ledger_intent
        WHERE twin_hash = NEW.twin_hash AND put_off_from IS NOT NULL AND channel_id > channel
        ORDER BY channel_id, in_doubt DESC, put_off_from LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;
        UPDATE ledger_intent SET due_at = put_off_from, put_off_from = NULL WHERE id = twin;
        PERFORM pg_notify('onceward_work', channel::text);
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER release_twins AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state <> NEW.state AND NEW.twin_hash <> '' AND NEW.state <> 'in_flight'
          AND (NOT NEW.in_doubt OR NEW.state = 'closed'))
    EXECUTE FUNCTION ledger_release_twins();

-- The same rule, with a plan that reads only the row's twins.
CREATE OR REPLACE FUNCTION ledger_twin_came_back(own uuid) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    i record;
BEGIN
    -- Not a join, which may read every row in doubt while the statistics say that there are none.
    SELECT service_id, twin_hash, follows, created_at INTO i FROM ledger_intent WHERE id = own;
    RETURN (
        SELECT t.id FROM ledger_intent t,
        LATERAL (SELECT id, detail FROM ledger_history
                 WHERE intent_id = own AND to_state = 'queued' AND from_state IN ('', 'failed')
                 ORDER BY id DESC LIMIT 1) queued
        WHERE t.twin_hash = i.twin_hash AND t.service_id = i.service_id
          AND i.follows IS NULL AND queued.detail -> 'despite' IS NULL
          AND t.id <> own AND t.twin_hash <> '' AND t.bars_twins AND t.holds_key
          AND (t.in_doubt OR NOT EXISTS (SELECT FROM ledger_channel WHERE id = t.channel_id
                                            AND t.settled_at + duplicate_window <= i.created_at))
          AND (SELECT max(id) FILTER (WHERE to_state = 'failed' AND id < queued.id)
                      > coalesce(max(id) FILTER (WHERE from_state = 'failed' AND to_state = 'queued'), 0)
               FROM ledger_history WHERE intent_id = t.id)
        LIMIT 1);
END $$;
