-- The ledger's half of the gate. Plain triggers, with no session setting that skips them.
-- Each function's plans are cached, perhaps while its tables are still tiny: hence enable_seqscan.
-- Some conditions are kept out of WHERE, where they would invite a scan of a partial index.

CREATE FUNCTION onceward_refuse(why text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING MESSAGE = 'onceward: ' || why, ERRCODE = 'integrity_constraint_violation';
END $$;

CREATE FUNCTION onceward_never() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM onceward_refuse(TG_OP || ' is not allowed on ' || TG_TABLE_NAME);
    RETURN NULL;
END $$;

CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_history
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_suppression
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_payload
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_intent EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_attempt EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_permit EXECUTE FUNCTION onceward_never();

CREATE TRIGGER fixed BEFORE UPDATE OF
    id, service_id, channel_id, key, fingerprint, payload_sha256, twin_hash,
    reference, purpose, run_id, caller, created_at, expires_at
    ON ledger_intent EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, channel_id, number, permit_id, worker, claimed_at, lease_until, account,
    address, guarantee
    ON ledger_attempt EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, route, decision_id, after_attempt, issued_at, expires_at
    ON ledger_permit EXECUTE FUNCTION onceward_never();

-- The one exception to "nothing is edited": on an erased row, the named columns may be emptied.
CREATE FUNCTION onceward_only_erasure() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF to_jsonb(NEW) - TG_ARGV <> to_jsonb(OLD) - TG_ARGV
        OR to_jsonb(NEW) ->> TG_ARGV[0] <> ''
        OR NOT EXISTS (SELECT FROM ledger_intent WHERE id = NEW.intent_id AND erased_at IS NOT NULL)
    THEN
        PERFORM onceward_refuse('UPDATE is not allowed on ' || TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER erased AFTER UPDATE ON ledger_payload FOR EACH ROW
    EXECUTE FUNCTION onceward_only_erasure('body', 'search_terms');

CREATE FUNCTION ledger_check_erasure() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF OLD.erased_at IS NOT NULL OR NEW.erased_at IS NULL OR NEW.recipient <> ''
        OR NEW.result IS DISTINCT FROM
           (OLD.result - 'refused_recipients') || '{"reply": "", "erased": true}'
        OR EXISTS (SELECT FROM ledger_service WHERE id = NEW.service_id AND legal_hold)
        OR (SELECT bool_or(event = 'erased') FROM ledger_history WHERE intent_id = NEW.id)
           IS NOT TRUE THEN
        PERFORM onceward_refuse('this is not allowed without a recorded erasure, or under a hold');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER erased AFTER UPDATE OF erased_at, recipient ON ledger_intent FOR EACH ROW
    EXECUTE FUNCTION ledger_check_erasure();

CREATE TRIGGER answered_once AFTER UPDATE ON ledger_attempt FOR EACH ROW
    WHEN (OLD.answered_at IS NOT NULL
          OR (OLD.ended_at IS NOT NULL
              AND (NEW.answered_at IS NULL OR NEW.ended_at IS DISTINCT FROM OLD.ended_at)))
    EXECUTE FUNCTION onceward_only_erasure('reply', 'refused_recipients');
CREATE TRIGGER ended_once BEFORE UPDATE ON ledger_permit FOR EACH ROW
    WHEN (OLD.used_at IS NOT NULL OR OLD.revoked_at IS NOT NULL)
    EXECUTE FUNCTION onceward_never();

CREATE FUNCTION ledger_check_new_intent() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF (NEW.state, NEW.version, NEW.attempt_count, NEW.cleared_through, NEW.in_doubt, NEW.holds_key)
        <> ('queued', 1, 0, 0, false, true) OR NEW.result IS NOT NULL THEN
        PERFORM onceward_refuse('a new intent must be queued and untried');
    ELSIF NOT EXISTS (
        SELECT FROM ledger_payload WHERE intent_id = NEW.id
           AND encode(sha256(convert_to(body, 'UTF8')), 'hex') = NEW.payload_sha256) THEN
        PERFORM onceward_refuse('a new intent needs the payload that its hash names');
    ELSIF NOT EXISTS (SELECT FROM ledger_history WHERE intent_id = NEW.id AND version = 1) THEN
        PERFORM onceward_refuse('a new intent needs its history');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_insert AFTER INSERT ON ledger_intent FOR EACH ROW
    EXECUTE FUNCTION ledger_check_new_intent();

CREATE FUNCTION ledger_check_same_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.version < OLD.version
        OR (NEW.attempt_count, NEW.in_doubt, NEW.cleared_through, NEW.settled_at,
            NEW.closed_reason) IS DISTINCT FROM
           (OLD.attempt_count, OLD.in_doubt, OLD.cleared_through, OLD.settled_at,
            OLD.closed_reason)
        OR (NEW.result IS DISTINCT FROM OLD.result
            AND NEW.erased_at IS NOT DISTINCT FROM OLD.erased_at) THEN
        PERFORM onceward_refuse('only a transition changes an intent''s outcome');
    END IF;
    IF NEW.holds_key <> OLD.holds_key AND (NEW.holds_key OR NOT EXISTS (
        SELECT FROM ledger_channel WHERE id = NEW.channel_id
           AND NEW.settled_at + extract(epoch FROM duplicate_window) * interval '1 second'
               <= clock_timestamp())) THEN
        PERFORM onceward_refuse('a key is held until its duplicate window has passed');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_same_state AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state = NEW.state) EXECUTE FUNCTION ledger_check_same_state();

CREATE FUNCTION ledger_transitions() RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'queued>in_flight', 'queued>closed', 'queued>unknown', 'queued>accepted', 'queued>failed',
        'in_flight>queued', 'in_flight>failed', 'in_flight>unknown', 'in_flight>accepted',
        'unknown>queued', 'unknown>failed', 'unknown>closed', 'unknown>accepted',
        'failed>queued', 'failed>closed', 'failed>accepted',
        'closed>accepted',
        'accepted>unknown']
$$;

CREATE FUNCTION ledger_check_transition() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    step text := OLD.state || '>' || NEW.state;
    permit bigint;
BEGIN
    IF step <> ALL (ledger_transitions()) THEN
        PERFORM onceward_refuse('an intent cannot go from ' || OLD.state || ' to ' || NEW.state);
    ELSIF NEW.holds_key <> OLD.holds_key
        OR NEW.attempt_count <> OLD.attempt_count + (NEW.state = 'in_flight')::int
        OR (NEW.cleared_through <> OLD.cleared_through AND step <> 'unknown>failed')
        OR (step = 'queued>unknown' AND NOT OLD.in_doubt)
        OR (step = 'queued>failed' AND OLD.cleared_through = 0) THEN
        PERFORM onceward_refuse('this transition changes more than it may');
    ELSIF OLD.in_doubt AND (
        step IN ('in_flight>queued', 'in_flight>failed', 'queued>closed', 'queued>failed')
        OR (NOT NEW.in_doubt AND NEW.state <> 'accepted' AND step <> 'unknown>failed')) THEN
        PERFORM onceward_refuse('doubt sticks until it is reconciled');
    END IF;

    -- Nested, because a condition with a subquery costs a query even when it is not reached.
    IF step = 'unknown>queued' THEN
        IF NOT EXISTS (
            SELECT FROM ledger_permit WHERE intent_id = NEW.id AND after_attempt = NEW.attempt_count
               AND used_at IS NULL AND revoked_at IS NULL) THEN
            PERFORM onceward_refuse('an unknown intent is queued only under a permit');
        END IF;
    ELSIF NEW.state = 'in_flight' THEN
        SELECT permit_id INTO permit FROM ledger_attempt
        WHERE intent_id = NEW.id AND number = NEW.attempt_count AND outcome = '';
        IF FOUND AND NEW.in_doubt THEN
            PERFORM FROM ledger_permit
            WHERE id = permit AND intent_id = NEW.id AND used_at < expires_at
              AND after_attempt = OLD.attempt_count;
        END IF;
        IF NOT FOUND THEN
            PERFORM onceward_refuse('a claim needs its attempt, and a live permit if in doubt');
        END IF;
    ELSIF step IN ('in_flight>queued', 'in_flight>failed') THEN
        IF NOT EXISTS (
            SELECT FROM ledger_attempt
            WHERE intent_id = NEW.id AND number = NEW.attempt_count AND outcome = 'refused') THEN
            PERFORM onceward_refuse('only a refusal shows that an attempt was not accepted');
        END IF;
    END IF;

    IF NEW.version <> OLD.version + 1 OR NOT EXISTS (
        SELECT FROM ledger_history
        WHERE intent_id = NEW.id AND version = NEW.version AND to_state = NEW.state) THEN
        PERFORM onceward_refuse('a transition raises the version and needs its history');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_transition AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION ledger_check_transition();

CREATE FUNCTION ledger_check_new_attempt() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF NEW.ended_at IS NOT NULL OR NOT EXISTS (
        SELECT FROM ledger_intent
        WHERE id = NEW.intent_id AND state = 'in_flight' AND attempt_count = NEW.number) THEN
        PERFORM onceward_refuse('an attempt begins with a claim');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_insert AFTER INSERT ON ledger_attempt FOR EACH ROW
    EXECUTE FUNCTION ledger_check_new_attempt();
