-- The gate. docs/gate.sql has all of it, with the reasons.

DROP TRIGGER fixed ON ledger_intent;
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, service_id, channel_id, key, fingerprint, payload_sha256, twin_hash,
    reference, purpose, run_id, caller, created_at, expires_at, follows, is_sensitive
    ON ledger_intent EXECUTE FUNCTION onceward_never();

DROP TRIGGER fixed ON ledger_attempt;
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, channel_id, number, permit_id, worker, claimed_at, account, address, guarantee,
    claim_sha256
    ON ledger_attempt EXECUTE FUNCTION onceward_never();

CREATE TRIGGER extended BEFORE UPDATE OF lease_until ON ledger_attempt FOR EACH ROW
    WHEN (OLD.claim_sha256 = '' OR OLD.ended_at IS NOT NULL OR OLD.lease_until <= now()
          OR NEW.lease_until NOT BETWEEN OLD.lease_until AND OLD.claimed_at + interval '24 hours')
    EXECUTE FUNCTION onceward_never();

CREATE OR REPLACE FUNCTION onceward_only_erasure() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF to_jsonb(NEW) - TG_ARGV <> to_jsonb(OLD) - TG_ARGV
        OR to_jsonb(NEW) ->> TG_ARGV[0] <> ''
        OR NOT EXISTS (SELECT FROM ledger_intent WHERE id = NEW.intent_id AND (erased_at IS NOT NULL
            OR TG_TABLE_NAME = 'ledger_payload' AND is_sensitive AND state IN ('accepted', 'closed')))
    THEN
        PERFORM onceward_refuse('UPDATE is not allowed on ' || TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION ledger_remove_payload(intent ledger_intent) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    UPDATE ledger_payload SET body = '' WHERE intent_id = intent.id AND body <> ''
       AND NOT (SELECT legal_hold FROM ledger_service WHERE id = intent.service_id);
    IF FOUND THEN
        INSERT INTO ledger_history (service_id, channel_id, intent_id, version, event, actor, detail)
        VALUES (intent.service_id, intent.channel_id, intent.id, intent.version, 'payload_removed',
                'policy:sensitive', '{}');
    END IF;
END $$;

CREATE FUNCTION ledger_remove_used_payload() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ledger_remove_payload(NEW);
    RETURN NULL;
END $$;

CREATE TRIGGER sensitive AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (NEW.is_sensitive AND NEW.state IN ('accepted', 'closed'))
    EXECUTE FUNCTION ledger_remove_used_payload();

CREATE OR REPLACE FUNCTION ledger_check_erasure() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF OLD.erased_at IS NOT NULL OR NEW.erased_at IS NULL OR NEW.recipient <> ''
        OR NEW.result IS DISTINCT FROM
           (OLD.result - '{refused_recipients, headers, reply_base64}'::text[])
           || '{"reply": "", "erased": true}'
        OR EXISTS (SELECT FROM ledger_service WHERE id = NEW.service_id AND legal_hold)
        OR (SELECT bool_or(event = 'erased') FROM ledger_history WHERE intent_id = NEW.id)
           IS NOT TRUE THEN
        PERFORM onceward_refuse('this is not allowed without a recorded erasure, or under a hold');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION ledger_check_same_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.version < OLD.version
        OR (NEW.attempt_count, NEW.in_doubt, NEW.withdrawn_through, NEW.settled_at,
            NEW.closed_reason) IS DISTINCT FROM
           (OLD.attempt_count, OLD.in_doubt, OLD.withdrawn_through, OLD.settled_at,
            OLD.closed_reason)
        OR (NEW.cleared_through <> OLD.cleared_through
            AND NOT (NEW.in_doubt AND NEW.cleared_through = 0))
        OR (OLD.bars_twins AND NOT NEW.bars_twins AND NEW.state <> 'failed')
        OR (NEW.result IS DISTINCT FROM OLD.result
            AND NEW.erased_at IS NOT DISTINCT FROM OLD.erased_at) THEN
        PERFORM onceward_refuse('only a transition changes an intent''s outcome');
    END IF;
    -- Sooner only by a recorded `repeat_within`, or for a refused row whose key nobody can vary.
    IF NEW.holds_key <> OLD.holds_key AND (NEW.holds_key OR NOT EXISTS (
        SELECT FROM ledger_channel WHERE id = NEW.channel_id AND CASE
            WHEN NEW.settled_at + extract(epoch FROM duplicate_window) * interval '1 second'
                 <= clock_timestamp() THEN true
            WHEN key_from <> '[]' THEN NEW.state <> 'accepted' AND NEW.cleared_through = 0
            ELSE NEW.settled_at + interval '1 second' * (
                SELECT max((detail ->> 'repeat_within')::float8) FROM ledger_history
                WHERE intent_id = NEW.id AND event = 'key_released') <= clock_timestamp() END)) THEN
        PERFORM onceward_refuse('a key is held until its duplicate window has passed');
    END IF;
    RETURN NULL;
END $$;
