-- The gate. docs/gate.sql has all of it, with the reasons.

CREATE OR REPLACE FUNCTION reconciliation_is_proven(intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF EXISTS (SELECT FROM ledger_attempt WHERE intent_id = intent.id AND outcome = 'accepted'
                  AND (number > intent.withdrawn_through OR answered_at > (
                      SELECT max(at) FROM ledger_history WHERE intent_id = intent.id
                         AND from_state = 'accepted' AND version <= intent.version))) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM reconciliation_evidence WHERE intent_id = intent.id
                      AND finding = 'accepted' AND (origin IN ('look_up', 'event')
                          OR origin = 'caller' AND after_attempt > intent.withdrawn_through));
END $$;

CREATE OR REPLACE FUNCTION reconciliation_list_untold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reconciliation_untold (history_id)
    SELECT h.id FROM added h JOIN reconciliation_callback c USING (service_id)
    WHERE h.channel_id <> c.channel_id AND (h.to_state IN ('accepted', 'failed', 'closed', 'unknown')
        OR h.to_state = 'queued' AND h.from_state <> '' AND h.event <> 'presumed'
           AND (SELECT provider = 'caller' FROM ledger_channel WHERE id = h.channel_id));
    RETURN NULL;
END $$;
