-- Rows that were sent again, or accepted after failing, before there was a column to say so.
UPDATE ledger_intent SET bars_twins = true
WHERE twin_hash <> '' AND state <> 'failed' AND (state <> 'closed' OR in_doubt) AND id IN (
    SELECT intent_id FROM ledger_history
    WHERE event = 'permitted' AND actor NOT LIKE '%:%'
       OR from_state = 'failed' AND event IN ('retried', 'accepted'));

-- The gate. docs/gate.sql has all of it, with the reasons.

DROP TRIGGER fixed ON ledger_intent;
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, service_id, channel_id, key, fingerprint, payload_sha256, twin_hash,
    reference, purpose, run_id, caller, created_at, expires_at, follows
    ON ledger_intent EXECUTE FUNCTION onceward_never();

CREATE FUNCTION ledger_twin_bar(service bigint, action text, followed uuid) RETURNS uuid
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    twin record;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1, service::int);
    FOR twin IN
        SELECT id, service_id, channel_id, settled_at, bars_twins AND holds_key AS bars,
               in_doubt, in_doubt AND state <> 'closed' AS is_open
        FROM ledger_intent WHERE twin_hash = action AND twin_hash <> '' AND (in_doubt OR bars_twins)
        ORDER BY is_open DESC, id DESC
    LOOP
        CONTINUE WHEN twin.service_id <> service;
        IF twin.is_open THEN
            RETURN twin.id;
        ELSIF twin.bars AND (twin.in_doubt OR NOT EXISTS (
            SELECT FROM ledger_channel WHERE id = twin.channel_id
               AND twin.settled_at + duplicate_window <= clock_timestamp())) THEN
            RETURN nullif(twin.id, followed);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION ledger_twin_came_back(own uuid) RETURNS uuid
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT t.id FROM ledger_intent i JOIN ledger_intent t USING (service_id, twin_hash),
        LATERAL (SELECT id, detail FROM ledger_history
                 WHERE intent_id = i.id AND to_state = 'queued' AND from_state IN ('', 'failed')
                 ORDER BY id DESC LIMIT 1) queued
        WHERE i.id = own AND i.follows IS NULL AND queued.detail -> 'despite' IS NULL
          AND t.id <> own AND t.twin_hash <> '' AND t.bars_twins AND t.holds_key
          AND (t.in_doubt OR NOT EXISTS (SELECT FROM ledger_channel WHERE id = t.channel_id
                                            AND t.settled_at + duplicate_window <= i.created_at))
          AND (SELECT max(id) FILTER (WHERE to_state = 'failed' AND id < queued.id)
                      > coalesce(max(id) FILTER (WHERE from_state = 'failed' AND to_state = 'queued'), 0)
               FROM ledger_history WHERE intent_id = t.id)
        LIMIT 1);
END $$;
CREATE FUNCTION ledger_twin_is_clear(own uuid, service bigint, action text) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    must_wait boolean;
    is_barred boolean;
BEGIN
    IF NOT pg_try_advisory_xact_lock(2, hashtext(action)) THEN
        RETURN false;
    END IF;
    SELECT bool_or(id <> own AND service_id = service AND state <> 'closed'
                   AND (state = 'in_flight' OR in_doubt)), bool_or(id <> own AND bars_twins)
    INTO must_wait, is_barred FROM ledger_intent
    WHERE twin_hash = action AND twin_hash <> ''
      AND (state = 'in_flight' OR in_doubt OR bars_twins);
    IF is_barred AND NOT must_wait THEN
        RETURN (SELECT in_doubt OR ledger_twin_came_back(own) IS NULL
                FROM ledger_intent WHERE id = own);
    END IF;
    RETURN must_wait IS NOT TRUE;
END $$;

CREATE FUNCTION ledger_stand_in(own ledger_intent, even_failed boolean) RETURNS uuid
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT max(id::text COLLATE "C") FROM ledger_intent t
            WHERE twin_hash = own.twin_hash AND twin_hash <> '' AND service_id = own.service_id
              AND id <> own.id AND id IS DISTINCT FROM own.follows
              AND CASE WHEN state = 'closed' AND NOT in_doubt THEN bars_twins
                       WHEN state = 'failed' AND NOT bars_twins THEN even_failed AND id > own.id
                       ELSE id > own.id OR settled_at IS NULL OR settled_at > own.created_at
                            OR state = 'failed' END);
END $$;

CREATE OR REPLACE FUNCTION ledger_check_new_intent() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF (NEW.state, NEW.version, NEW.attempt_count, NEW.cleared_through, NEW.in_doubt, NEW.holds_key)
        <> ('queued', 1, 0, 0, false, true) OR NEW.result IS NOT NULL
        OR NEW.withdrawn_through <> 0 THEN
        PERFORM onceward_refuse('a new intent must be queued and untried');
    ELSIF NOT EXISTS (
        SELECT FROM ledger_payload WHERE intent_id = NEW.id
           AND encode(sha256(convert_to(body, 'UTF8')), 'hex') = NEW.payload_sha256) THEN
        PERFORM onceward_refuse('a new intent needs the payload that its hash names');
    ELSIF NOT EXISTS (SELECT FROM ledger_history WHERE intent_id = NEW.id AND version = 1) THEN
        PERFORM onceward_refuse('a new intent needs its history');
    ELSIF NEW.caller NOT LIKE 'system:%'
        AND (SELECT is_reserved FROM ledger_channel WHERE id = NEW.channel_id) THEN
        PERFORM onceward_refuse('only Onceward submits to this channel');
    END IF;
    -- A twin that fell into doubt a moment ago is no fault of this row, whose claim will wait.
    IF NEW.twin_hash <> '' THEN
        IF (SELECT bars_twins AND NOT (in_doubt AND state <> 'closed') FROM ledger_intent
            WHERE id = (SELECT ledger_twin_bar(NEW.service_id, NEW.twin_hash, NEW.follows))) THEN
            PERFORM onceward_refuse('a twin of a row that was sent again must follow it');
        END IF;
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
    IF NEW.holds_key <> OLD.holds_key AND (NEW.holds_key OR NOT EXISTS (
        SELECT FROM ledger_channel WHERE id = NEW.channel_id
           AND NEW.settled_at + extract(epoch FROM duplicate_window) * interval '1 second'
               <= clock_timestamp())) THEN
        PERFORM onceward_refuse('a key is held until its duplicate window has passed');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION ledger_transitions() RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY[
        'queued>in_flight', 'queued>closed', 'queued>unknown', 'queued>accepted', 'queued>failed',
        'in_flight>queued', 'in_flight>failed', 'in_flight>unknown', 'in_flight>accepted',
        'unknown>queued', 'unknown>failed', 'unknown>closed', 'unknown>accepted',
        'failed>queued', 'failed>closed', 'failed>accepted', 'failed>unknown',
        'closed>accepted',
        'accepted>unknown']
$$;

CREATE OR REPLACE FUNCTION ledger_check_transition() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    step text := OLD.state || '>' || NEW.state;
    -- Proof that was withdrawn takes a failed row, or its waiting retry, back into doubt.
    loses_proof boolean := step IN ('failed>unknown', 'queued>unknown')
                           AND OLD.cleared_through > 0 AND NEW.cleared_through = 0;
    permit bigint;
    is_presumed boolean;
    noted ledger_history;
BEGIN
    IF step <> ALL (ledger_transitions()) THEN
        PERFORM onceward_refuse('an intent cannot go from ' || OLD.state || ' to ' || NEW.state);
    ELSIF NEW.holds_key <> OLD.holds_key
        OR NEW.attempt_count <> OLD.attempt_count + (NEW.state = 'in_flight')::int
        OR (NEW.cleared_through <> OLD.cleared_through AND step <> 'unknown>failed'
            AND NOT loses_proof)
        OR (step IN ('failed>unknown', 'queued>unknown') AND NOT (OLD.in_doubt OR loses_proof))
        OR NEW.withdrawn_through <> (CASE step WHEN 'accepted>unknown' THEN NEW.attempt_count
                                               ELSE OLD.withdrawn_through END)
        OR (OLD.bars_twins AND NOT NEW.bars_twins AND NEW.state NOT IN ('failed', 'closed'))
        OR (step = 'queued>failed' AND OLD.cleared_through = 0) THEN
        PERFORM onceward_refuse('this transition changes more than it may');
    ELSIF OLD.in_doubt AND (
        step IN ('in_flight>queued', 'in_flight>failed', 'queued>closed', 'queued>failed')
        OR (NOT NEW.in_doubt AND NEW.state <> 'accepted' AND step <> 'unknown>failed')) THEN
        PERFORM onceward_refuse('doubt sticks until it is reconciled');
    ELSIF NOT NEW.bars_twins AND (loses_proof AND NOT OLD.in_doubt
                                  OR step = 'failed>closed' AND OLD.bars_twins) THEN
        PERFORM onceward_refuse('a failure that no longer holds bars new twins');
    END IF;

    -- Nested, because a condition with a subquery costs a query even when it is not reached.
    IF step = 'unknown>queued' THEN
        IF NOT EXISTS (
            SELECT FROM ledger_permit WHERE intent_id = NEW.id AND after_attempt = NEW.attempt_count
               AND used_at IS NULL AND revoked_at IS NULL) THEN
            PERFORM onceward_refuse('an unknown intent is queued only under a permit');
        END IF;
    ELSIF NEW.state = 'in_flight' THEN
        SELECT permit_id, lease_until = claimed_at INTO permit, is_presumed FROM ledger_attempt
        WHERE intent_id = NEW.id AND number = NEW.attempt_count AND outcome = '';
        IF FOUND AND NEW.in_doubt THEN
            PERFORM FROM ledger_permit
            WHERE id = permit AND intent_id = NEW.id AND used_at < expires_at
              AND after_attempt = OLD.attempt_count;
        END IF;
        IF NOT FOUND THEN
            PERFORM onceward_refuse('a claim needs its attempt, and a live permit if in doubt');
        END IF;
        -- A restore presumes an attempt with no lease, under which nothing can be sent.
        IF NEW.twin_hash <> '' AND NOT is_presumed THEN
            IF NOT ledger_twin_is_clear(NEW.id, NEW.service_id, NEW.twin_hash) THEN
                PERFORM onceward_refuse('a claim waits for a twin that is in flight or in doubt');
            END IF;
        END IF;
    ELSIF step = 'failed>queued' AND NEW.twin_hash <> '' THEN
        PERFORM pg_advisory_xact_lock(1, NEW.service_id::int);
        SELECT * INTO noted FROM ledger_history
        WHERE intent_id = NEW.id AND version = NEW.version AND to_state = 'queued';
        IF noted.event IS DISTINCT FROM 'presumed' AND (NOT NEW.bars_twins OR nullif(
            ledger_stand_in(NEW, false)::text, noted.detail ->> 'despite') IS NOT NULL) THEN
            PERFORM onceward_refuse('a retry bars new twins, and names any that stands in for it');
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
