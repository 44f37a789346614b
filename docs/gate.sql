-- The gate as it stands today: every function, trigger and check that Onceward gives PostgreSQL.
-- Migrations install it. This file is for reading, and a test holds it equal to the database's.

-- 1. Rows that cannot exist

CREATE UNIQUE INDEX one_intent_per_live_key ON ledger_intent (key, channel_id) WHERE holds_key;
CREATE UNIQUE INDEX one_further_key ON ledger_alias (intent_id) WHERE is_presumed_retry;
CREATE UNIQUE INDEX one_live_permit ON ledger_permit (intent_id)
    WHERE revoked_at IS NULL AND used_at IS NULL;
CREATE UNIQUE INDEX permit_is_single_use ON ledger_attempt (permit_id) WHERE permit_id IS NOT NULL;
CREATE UNIQUE INDEX one_request_awaits_approval ON reconciliation_decision (intent_id)
    WHERE status = 'awaiting_approval';
CREATE UNIQUE INDEX one_open_case ON reconciliation_case (intent_id) WHERE closed_at IS NULL;
CREATE UNIQUE INDEX one_incident_of_a_kind_per_intent ON reconciliation_incident (intent_id, kind)
    WHERE intent_id IS NOT NULL;
CREATE UNIQUE INDEX alert_once ON reconciliation_alert (service_id, kind, about)
    WHERE resolved_at IS NULL;

ALTER TABLE ledger_channel
    ADD CONSTRAINT lease_outlasts_call CHECK (lease > timeout),
    ADD CONSTRAINT duplicate_window_is_a_day_at_least CHECK (duplicate_window >= interval '1 day');
ALTER TABLE ledger_intent
    ADD CONSTRAINT state_is_known CHECK (
        state IN ('queued', 'in_flight', 'accepted', 'failed', 'unknown', 'closed')),
    ADD CONSTRAINT settled_rows_say_when CHECK (
        (settled_at IS NOT NULL AND state IN ('accepted', 'failed', 'closed'))
        OR (NOT state IN ('accepted', 'failed', 'closed') AND settled_at IS NULL)),
    ADD CONSTRAINT closed_rows_say_why CHECK (
        (closed_reason IN ('cancelled', 'expired', 'abandoned', 'handled_another_way', 'declined',
                           'same_action')
         AND state = 'closed')
        OR (NOT state = 'closed' AND closed_reason = '')),
    ADD CONSTRAINT doubt_matches_state CHECK (
        NOT (NOT in_doubt AND state = 'unknown')
        AND NOT (in_doubt AND state IN ('accepted', 'failed'))),
    ADD CONSTRAINT nothing_goes_before_its_approval CHECK (
        awaits = '' OR (due_at = '9999-01-01Z' AND NOT in_doubt AND state = 'queued')
        OR state IN ('closed', 'accepted')),
    ADD CONSTRAINT erased_rows_stay_settled CHECK (
        erased_at IS NULL OR state IN ('accepted', 'failed', 'closed')),
    ADD CONSTRAINT a_key_outlives_its_doubt CHECK (
        holds_key OR (NOT in_doubt AND state IN ('accepted', 'failed', 'closed')));
ALTER TABLE ledger_permit
    ADD CONSTRAINT permit_ends_one_way CHECK (used_at IS NULL OR revoked_at IS NULL);
ALTER TABLE ledger_attempt
    ADD CONSTRAINT ended_attempts_have_an_outcome CHECK (
        (ended_at IS NULL AND outcome = '')
        OR (ended_at IS NOT NULL AND outcome IN ('accepted', 'refused', 'unknown'))),
    ADD CONSTRAINT only_an_answer_is_proof CHECK (
        answered_at IS NOT NULL OR outcome IN ('', 'unknown'));
ALTER TABLE reconciliation_decision
    ADD CONSTRAINT decisions_say_who_and_why CHECK (NOT reason = '' AND NOT decided_by = ''),
    ADD CONSTRAINT decisions_cite_evidence CHECK (
        evidence_id IS NOT NULL OR
        action IN ('hold', 'reopen', 'replace', 'release', 'decline', 'same_action')),
    ADD CONSTRAINT approval_takes_a_second_person CHECK (
        NOT (needs_approval AND status = 'applied')
        OR (NOT reviewed_by = '' AND NOT reviewed_by = decided_by));
ALTER TABLE reconciliation_case
    ADD CONSTRAINT a_case_has_one_subject CHECK (
        (discrepancy_id IS NULL AND intent_id IS NOT NULL)
        OR (discrepancy_id IS NOT NULL AND intent_id IS NULL AND kind = 'discrepancy'));
ALTER TABLE console_token
    ADD CONSTRAINT token_has_one_holder CHECK (
        (person_id IS NOT NULL AND service_id IS NULL)
        OR (person_id IS NULL AND service_id IS NOT NULL));

-- 2. The ledger: what may change, and in which order

-- Plain triggers, with no session setting that skips them.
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

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_history EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger_destination
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OF number OR DELETE OR TRUNCATE ON ledger_contentkey
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_suppression
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_payload
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_intent EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_attempt EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON ledger_permit EXECUTE FUNCTION onceward_never();

CREATE TRIGGER fixed BEFORE UPDATE OF
    id, service_id, channel_id, key, fingerprint, content_hash, payload_sha256, twin_hash,
    caller, created_at, expires_at, follows, is_sensitive, entry_id
    ON ledger_intent EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, channel_id, number, permit_id, worker, claimed_at, destination_id,
    claim_sha256, key_since, claim_entry_id
    ON ledger_attempt EXECUTE FUNCTION onceward_never();
-- AFTER, because a BEFORE trigger for each row would make every update lock its row first.
CREATE TRIGGER handed_once AFTER UPDATE OF refusal_was_handed ON ledger_intent FOR EACH ROW
    WHEN (OLD.refusal_was_handed) EXECUTE FUNCTION onceward_never();
-- Only a caller's open lease is extended, and not for ever.
CREATE TRIGGER extended AFTER UPDATE OF lease_until ON ledger_attempt FOR EACH ROW
    WHEN (OLD.claim_sha256 = '' OR OLD.ended_at IS NOT NULL OR OLD.lease_until <= now()
          OR NEW.lease_until NOT BETWEEN OLD.lease_until AND OLD.claimed_at + interval '24 hours')
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, route, decision_id, after_attempt, issued_at, expires_at
    ON ledger_permit EXECUTE FUNCTION onceward_never();

-- Whether a value has gone from an earlier content key, or from none, to a later one. The database
-- cannot see that it says the same. Its hash or its seal shows that.
CREATE FUNCTION ledger_is_reencrypted(earlier text, later text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT earlier <> '' AND EXISTS (
        SELECT FROM ledger_contentkey WHERE number = substring(left(later, 20), '^siv:(\d{1,9}):')::int
           AND number > coalesce(substring(left(earlier, 20), '^siv:(\d{1,9}):')::int, 0))
$$;

CREATE FUNCTION ledger_without_content(result jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT result - '{content, reply, reply_base64, headers, refused_recipients, error}'::text[]
$$;

CREATE FUNCTION ledger_is_same_result(earlier ledger_intent, later ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (ledger_without_content(earlier.result) = ledger_without_content(later.result) AND (
        ledger_is_reencrypted(coalesce(earlier.result ->> 'content', earlier.result::text),
                              later.result ->> 'content')
        OR later.erased_at IS NOT NULL
           AND later.result = ledger_without_content(later.result) || '{"reply": ""}')) IS TRUE;
END $$;

-- The exceptions to "nothing is edited". The named columns may be encrypted with a later key, or
-- lose text under an erasure's record. On an erased row, its content may be emptied. A reply that
-- was kept only in its row's result goes back to its attempt when the row is reopened.
CREATE FUNCTION onceward_check_rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    earlier jsonb := to_jsonb(OLD);
    later jsonb := to_jsonb(NEW);
    name text;
BEGIN
    IF later - TG_ARGV <> earlier - TG_ARGV THEN
        PERFORM onceward_refuse('UPDATE is not allowed on ' || TG_TABLE_NAME);
    END IF;
    FOREACH name IN ARRAY TG_ARGV LOOP
        CONTINUE WHEN earlier -> name = later -> name
            OR ledger_is_reencrypted(earlier ->> name, later ->> name);
        IF name = 'reply' AND earlier -> name = 'null' THEN
            CONTINUE WHEN (SELECT state = 'unknown' FROM ledger_intent WHERE id = NEW.intent_id);
        END IF;
        IF name IN ('body', 'search_terms', 'reply', 'refused_recipients', 'recipient')
            AND (coalesce(later ->> name, '') = '' OR name = 'search_terms') THEN
            CONTINUE WHEN EXISTS (
                SELECT FROM ledger_intent WHERE id = NEW.intent_id AND (erased_at IS NOT NULL
                    OR name = 'body' AND is_sensitive AND state IN ('accepted', 'closed')));
        END IF;
        IF name IN ('body', 'reply', 'refused_recipients')
            OR NOT EXISTS (SELECT FROM console_erasure WHERE signature = '') THEN
            PERFORM onceward_refuse('UPDATE is not allowed on ' || TG_TABLE_NAME);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER rewritten AFTER UPDATE ON ledger_payload FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('body', 'search_terms');
CREATE TRIGGER rewritten AFTER UPDATE ON ledger_history FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('reason', 'detail', 'salt');
CREATE TRIGGER rewritten AFTER UPDATE ON ledger_suppression FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('run_id', 'salt');
CREATE TRIGGER rewritten AFTER UPDATE OF reference, purpose, run_id, salt ON ledger_intent
    FOR EACH ROW WHEN (OLD.erased_at IS NOT DISTINCT FROM NEW.erased_at
        OR (OLD.reference, OLD.purpose, OLD.run_id) <> (NEW.reference, NEW.purpose, NEW.run_id))
    EXECUTE FUNCTION onceward_check_rewrite('reference', 'purpose', 'run_id', 'salt');

-- A sensitive payload goes in the commit that ends its use, unless a legal hold keeps it.
CREATE FUNCTION ledger_remove_payload(intent ledger_intent) RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION ledger_check_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.erased_at IS NOT NULL OR NEW.erased_at IS NULL OR NEW.recipient <> ''
        OR NEW.summary <> '' OR NEW.result IS DISTINCT FROM
           ledger_without_content(OLD.result) || '{"reply": "", "erased": true}'
        OR EXISTS (SELECT FROM ledger_service WHERE id = NEW.service_id AND legal_hold)
        OR (SELECT bool_or(event = 'erased') FROM ledger_history WHERE intent_id = NEW.id)
           IS NOT TRUE THEN
        PERFORM onceward_refuse('this is not allowed without a recorded erasure, or under a hold');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER erased AFTER UPDATE OF erased_at, recipient, summary ON ledger_intent FOR EACH ROW
    EXECUTE FUNCTION ledger_check_erasure();

CREATE TRIGGER answered_once AFTER UPDATE ON ledger_attempt FOR EACH ROW
    WHEN (OLD.answered_at IS NOT NULL
          OR (OLD.ended_at IS NOT NULL
              AND (NEW.answered_at IS NULL OR NEW.ended_at IS DISTINCT FROM OLD.ended_at)))
    EXECUTE FUNCTION onceward_check_rewrite('reply', 'refused_recipients', 'error', 'salt');
CREATE TRIGGER ended_once BEFORE UPDATE ON ledger_permit FOR EACH ROW
    WHEN (OLD.used_at IS NOT NULL OR OLD.revoked_at IS NOT NULL)
    EXECUTE FUNCTION onceward_never();

-- Twins. These are volatile, so each query sees what was committed before its lock was taken.
-- Lock (1, service) orders new twins against retries, and (2, action) orders claims.

-- The twin that bars a new row: one with an open case, or else the newest whose caller may not
-- know that it was sent again or accepted, unless the new row follows it.
CREATE FUNCTION ledger_twin_bar(service bigint, action bytea, followed uuid) RETURNS uuid
LANGUAGE plpgsql AS $$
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

-- The twin whose failure this row was recorded or retried upon, if that failure no longer holds:
-- it has been found accepted, or its proof was withdrawn. `follows` and `despite` ask for both.
CREATE FUNCTION ledger_twin_came_back(own uuid) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    i record;
BEGIN
    -- Not a join, which may read every row in doubt while the statistics say that there are none.
    SELECT service_id, twin_hash, follows, created_at, entry_id INTO i
    FROM ledger_intent WHERE id = own;
    RETURN (
        SELECT t.id FROM ledger_intent t,
        LATERAL (SELECT id, detail FROM ledger_history
                 WHERE intent_id = own AND to_state = 'queued' AND from_state IN ('', 'failed')
                 UNION ALL SELECT i.entry_id, '{}' WHERE i.entry_id IS NOT NULL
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

-- Whether a row may be claimed: no twin is in flight, has an open case or is being claimed, and
-- none has come back from `failed`. A row in doubt answers to its permit for that.
CREATE FUNCTION ledger_twin_is_clear(own uuid, service bigint, action bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    must_wait boolean;
    is_barred boolean;
BEGIN
    IF NOT pg_try_advisory_xact_lock(2, hashtext(encode(action, 'hex'))) THEN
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

-- The later request that took this one's place, or the place of one that did. A retry or a replay
-- would undo whatever was written after that request.
CREATE FUNCTION ledger_superseded_by(own ledger_intent) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    IF own.attempt_count = 0 OR own.twin_hash <> '' THEN
        RETURN NULL;
    END IF;
    RETURN (
        WITH RECURSIVE later AS MATERIALIZED (
            SELECT id, resembles, in_doubt OR state NOT IN ('failed', 'closed') AS may_go
            FROM ledger_intent
            WHERE coalesce(content_hash, fingerprint) = coalesce(own.content_hash, own.fingerprint)
              AND id > own.id AND CASE WHEN resembles IS NOT NULL THEN awaits = '' AND NOT is_second END
        ), successors AS (
            SELECT id, may_go FROM later WHERE resembles = own.id
            UNION SELECT later.id, later.may_go FROM later JOIN successors s ON resembles = s.id)
        SELECT id FROM successors WHERE may_go LIMIT 1);
END $$;

-- The row that this one waited behind or stood in for, if that may since have done the action. A
-- person must then say whether this is a second one.
CREATE FUNCTION ledger_waited_behind(own ledger_intent) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    earlier uuid;
BEGIN
    IF own.is_second OR own.in_doubt OR own.bars_twins THEN
        RETURN NULL;
    END IF;
    -- A request that is safe to do again does not wait behind the open row that it supersedes.
    IF own.resembles IS NOT NULL AND (own.twin_hash <> '' OR EXISTS (
        SELECT FROM ledger_history WHERE intent_id = own.resembles AND to_state = 'failed')) THEN
        SELECT id INTO earlier FROM ledger_intent WHERE id = own.resembles AND CASE
            WHEN state = 'accepted' OR in_doubt AND state = 'closed' THEN true
            -- Twins have rules of their own for these.
            ELSE own.twin_hash = '' AND (in_doubt OR bars_twins AND state = 'failed') END;
    END IF;
    IF earlier IS NULL AND own.twin_hash <> '' AND own.follows IS NULL THEN
        SELECT id INTO earlier FROM ledger_intent
        WHERE twin_hash = own.twin_hash AND twin_hash <> '' AND settled_at > own.created_at
          AND CASE WHEN service_id = own.service_id AND follows IS DISTINCT FROM own.id
                   THEN state = 'accepted' OR in_doubt END
        LIMIT 1;
    END IF;
    RETURN earlier;
END $$;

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
    WHEN ((OLD.state <> NEW.state OR OLD.awaits <> NEW.awaits)
          AND NEW.twin_hash <> '' AND NEW.state <> 'in_flight'
          AND (NOT NEW.in_doubt OR NEW.state = 'closed'))
    EXECUTE FUNCTION ledger_release_twins();

-- The newest twin that may have the effect which this row failed to have. One that was settled
-- before this row was recorded does not, since the caller knew of it and asked again. For a row
-- with no reference, it is a look-alike that was recorded in its place.
CREATE FUNCTION ledger_stand_in(own ledger_intent, even_failed boolean) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    IF own.twin_hash = '' THEN
        RETURN (SELECT id FROM ledger_intent
                WHERE coalesce(content_hash, fingerprint)
                      = coalesce(own.content_hash, own.fingerprint) AND id > own.id
                  AND CASE WHEN channel_id <> own.channel_id OR resembles IS NULL THEN false
                           WHEN state = 'closed' THEN in_doubt
                           WHEN state = 'failed' THEN even_failed OR bars_twins ELSE true END
                ORDER BY id DESC LIMIT 1);
    END IF;
    RETURN (SELECT max(id::text COLLATE "C") FROM ledger_intent t
            WHERE twin_hash = own.twin_hash AND twin_hash <> '' AND service_id = own.service_id
              AND id <> own.id AND id IS DISTINCT FROM own.follows
              AND CASE WHEN state = 'closed' AND NOT in_doubt THEN bars_twins
                       WHEN state = 'failed' AND NOT bars_twins THEN even_failed AND id > own.id
                       ELSE id > own.id OR settled_at IS NULL OR settled_at > own.created_at
                            OR state = 'failed' END);
END $$;

-- Whether a stored actor's kind is `Kind.SYSTEM`, as `ledger/actors.py` writes it.
CREATE FUNCTION ledger_is_system(actor text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT starts_with(actor, 'system:')
$$;

-- Limits. A row counts while it is on its way, and for a period from its latest claim if that may
-- have had an effect. Lock (4, channel) orders whatever adds to a budget.
CREATE FUNCTION ledger_budget_used(channel bigint, who text, per interval, besides uuid,
                                   OUT amount numeric, OUT actions bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(sum(units), 0), count(*) INTO amount, actions FROM (
        SELECT id, units FROM ledger_intent
        WHERE channel_id = channel AND caller = who AND counted_at > statement_timestamp() - per
          AND CASE WHEN state IN ('queued', 'in_flight') THEN false
                   ELSE state = 'accepted' OR in_doubt OR bars_twins END
        UNION ALL
        SELECT id, units FROM ledger_intent
        WHERE channel_id = channel AND state = 'queued' AND caller = who AND awaits = ''
        UNION ALL
        SELECT id, units FROM ledger_intent
        WHERE id = ANY(ARRAY(SELECT intent_id FROM ledger_attempt
                             WHERE channel_id = channel AND ended_at IS NULL))
          AND CASE WHEN state = 'in_flight' THEN caller = who END) counted
    WHERE id IS DISTINCT FROM besides;
END $$;

CREATE FUNCTION ledger_is_past_budget(channel bigint, who text, asked numeric, own uuid)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c ledger_channel;
BEGIN
    SELECT * INTO c FROM ledger_channel WHERE id = channel;
    IF c.budget_per IS NULL OR ledger_is_system(who) THEN
        RETURN false;
    END IF;
    PERFORM pg_advisory_xact_lock(4, channel::int);
    RETURN (SELECT (amount + coalesce(asked, 0) > c.budget_amount OR actions >= c.budget_actions)
                   IS TRUE FROM ledger_budget_used(channel, who, c.budget_per, own));
END $$;

-- Why a row must wait for an owner, or '' if it need not. Onceward's own messages never do.
CREATE FUNCTION ledger_limit_passed(channel bigint, who text, asked numeric, own uuid) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    c ledger_channel;
BEGIN
    SELECT * INTO c FROM ledger_channel WHERE id = channel;
    IF c.approve_above IS NULL AND c.budget_per IS NULL OR ledger_is_system(who) THEN
        RETURN '';
    ELSIF c.approve_above = 0 OR asked > c.approve_above OR (asked IS NULL OR asked < 0) AND (
        c.approve_above IS NOT NULL OR c.budget_amount IS NOT NULL OR c.amount_at <> '') THEN
        RETURN 'amount';
    END IF;
    RETURN CASE WHEN ledger_is_past_budget(channel, who, asked, own) THEN 'budget' ELSE '' END;
END $$;

CREATE TRIGGER counted AFTER UPDATE OF counted_at ON ledger_intent FOR EACH ROW
    WHEN (OLD.counted_at IS NOT NULL AND (NEW.counted_at >= OLD.counted_at) IS NOT TRUE)
    EXECUTE FUNCTION onceward_never();

CREATE FUNCTION ledger_check_new_intent() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    channel record;
BEGIN
    SELECT is_reserved, approve_above IS NOT NULL OR budget_per IS NOT NULL AS has_limits
    INTO channel FROM ledger_channel WHERE id = NEW.channel_id;
    IF (NEW.state, NEW.version, NEW.attempt_count, NEW.cleared_through, NEW.in_doubt, NEW.holds_key)
        <> ('queued', 1, 0, 0, false, true) OR NEW.result IS NOT NULL
        OR NEW.withdrawn_through <> 0 OR NEW.is_second THEN
        PERFORM onceward_refuse('a new intent must be queued and untried');
    ELSIF NOT EXISTS (
        SELECT FROM ledger_payload WHERE intent_id = NEW.id AND substr(body, 1, 4) = 'siv:') THEN
        PERFORM onceward_refuse('a new intent needs its payload, encrypted');
    ELSIF NEW.entry_id IS NULL
        AND NOT EXISTS (SELECT FROM ledger_history WHERE intent_id = NEW.id AND version = 1) THEN
        PERFORM onceward_refuse('a new intent needs its history');
    ELSIF channel.is_reserved AND NOT ledger_is_system(NEW.caller) THEN
        PERFORM onceward_refuse('only Onceward submits to this channel');
    ELSIF channel.has_limits AND (NEW.counted_at IS NULL OR NEW.awaits = ''
        AND ledger_limit_passed(NEW.channel_id, NEW.caller, NEW.units, NEW.id) <> '') THEN
        PERFORM onceward_refuse('a row past one of its channel''s limits waits for approval');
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
CREATE TRIGGER gate_insert AFTER INSERT ON ledger_intent FOR EACH ROW
    EXECUTE FUNCTION ledger_check_new_intent();

CREATE FUNCTION ledger_check_same_state() RETURNS trigger LANGUAGE plpgsql AS $$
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
            AND NEW.erased_at IS NOT DISTINCT FROM OLD.erased_at
            AND NOT ledger_is_same_result(OLD, NEW)) THEN
        PERFORM onceward_refuse('only a transition changes an intent''s outcome');
    END IF;
    -- Sooner only by a recorded `repeat_within`, or for a refused row whose key nobody can vary.
    IF NEW.holds_key <> OLD.holds_key AND (NEW.holds_key OR NOT EXISTS (
        SELECT FROM ledger_channel WHERE id = NEW.channel_id AND CASE
            WHEN NEW.settled_at + extract(epoch FROM duplicate_window) * interval '1 second'
                 <= clock_timestamp() THEN true
            WHEN NEW.state = 'failed' AND NEW.refusal_was_handed THEN NOT NEW.bars_twins
            WHEN key_from <> '[]' THEN NEW.state <> 'accepted' AND NEW.cleared_through = 0
            ELSE NEW.settled_at + interval '1 second' * (
                SELECT max((detail ->> 'repeat_within')::float8) FROM ledger_history
                WHERE intent_id = NEW.id AND event = 'key_released') <= clock_timestamp() END)) THEN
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
        'failed>queued', 'failed>closed', 'failed>accepted', 'failed>unknown',
        'closed>accepted', 'closed>unknown',
        'accepted>unknown']
$$;

CREATE FUNCTION ledger_check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    step text := OLD.state || '>' || NEW.state;
    -- Proof that was withdrawn takes a failed row, or its waiting retry, back into doubt.
    loses_proof boolean := step IN ('failed>unknown', 'queued>unknown')
                           AND OLD.cleared_through > 0 AND NEW.cleared_through = 0;
    permit bigint;
    is_presumed boolean;
    is_routine boolean := false;
    noted ledger_history;
BEGIN
    IF step <> ALL (ledger_transitions()) THEN
        PERFORM onceward_refuse('an intent cannot go from ' || OLD.state || ' to ' || NEW.state);
    ELSIF NEW.holds_key <> OLD.holds_key
        OR NEW.attempt_count <> OLD.attempt_count + (NEW.state = 'in_flight')::int
        OR (NEW.cleared_through <> OLD.cleared_through AND step <> 'unknown>failed'
            AND NOT loses_proof)
        OR (step IN ('failed>unknown', 'queued>unknown', 'closed>unknown')
            AND NOT (OLD.in_doubt OR loses_proof))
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
        SELECT permit_id, lease_until = claimed_at, claim_entry_id IS NOT NULL AND NEW.version = 2
        INTO permit, is_presumed, is_routine FROM ledger_attempt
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
        IF (NEW.twin_hash <> '' OR NEW.resembles IS NOT NULL) AND NOT is_presumed THEN
            IF ledger_waited_behind(OLD) IS NOT NULL THEN
                PERFORM onceward_refuse('a row that waited behind an accepted one needs approval');
            END IF;
        END IF;
    ELSIF step = 'failed>queued' THEN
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
    ELSIF step = 'in_flight>accepted' AND NEW.version = 3 THEN
        is_routine := EXISTS (SELECT FROM ledger_attempt WHERE intent_id = NEW.id AND number = 1
                                 AND outcome = 'accepted' AND accept_entry_id IS NOT NULL);
    END IF;

    -- The attempt is the history of a routine claim or acceptance.
    IF NEW.version = OLD.version + 1 AND is_routine THEN
        RETURN NULL;
    ELSIF NEW.version <> OLD.version + 1 OR NOT EXISTS (
        SELECT FROM ledger_history
        WHERE intent_id = NEW.id AND version = NEW.version AND to_state = NEW.state) THEN
        PERFORM onceward_refuse('a transition raises the version and needs its history');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_transition AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION ledger_check_transition();

CREATE FUNCTION ledger_check_new_attempt() RETURNS trigger LANGUAGE plpgsql AS $$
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

-- An attempt carries the provider key of the one before, whatever its insert says. The exception is
-- the retry of a failed row at a provider that would replay its own refusal, unless the row has
-- ever been in doubt: then the old key keeps a mistaken finding from making a duplicate.
CREATE FUNCTION ledger_choose_provider_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(max(key_since), 1) INTO NEW.key_since FROM ledger_attempt
    WHERE intent_id = NEW.intent_id;
    -- A caller's report is not the provider's own refusal.
    IF NEW.claim_sha256 = '' AND (
        SELECT guarantee -> 'stores_refusals' = 'true' FROM ledger_destination
        WHERE id = NEW.destination_id
    ) AND (
        SELECT bool_and(outcome = 'refused')
               AND bool_or(key_since = NEW.key_since AND stage = 'answered')
        FROM ledger_attempt WHERE intent_id = NEW.intent_id
    ) AND (
        SELECT bool_and(to_state <> 'unknown') AND (
            array_agg(to_state ORDER BY id DESC) FILTER (WHERE from_state = 'in_flight'))[1] = 'failed'
        FROM ledger_history WHERE intent_id = NEW.intent_id
    ) THEN
        NEW.key_since := NEW.number;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER provider_key BEFORE INSERT ON ledger_attempt FOR EACH ROW
    WHEN (NEW.number > 1 OR NEW.key_since <> 1) EXECUTE FUNCTION ledger_choose_provider_key();

-- 3. Reconciliation: no way into `unknown` without a case, and none out of it without its record

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_evidence
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER rewritten AFTER UPDATE ON reconciliation_evidence FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('source', 'note', 'salt');
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_withdrawal
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER rewritten AFTER UPDATE ON reconciliation_withdrawal FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('reason');
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_decision
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_case
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_incident
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF id, kind, intent_id, service_id, channel_id
    ON reconciliation_case EXECUTE FUNCTION onceward_never();
CREATE TRIGGER opened_once BEFORE UPDATE OF opened_at ON reconciliation_case FOR EACH ROW
    WHEN (OLD.kind = 'unknown' AND NEW.opened_at <> OLD.opened_at) EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, version, action, evidence_id, decided_by, decided_at, needs_approval,
    hold_until, closed_reason, plan_id, credential, corrected
    ON reconciliation_decision EXECUTE FUNCTION onceward_never();
CREATE TRIGGER reviewed_once BEFORE UPDATE OF
    status, reviewed_by, reviewed_at, review_credential
    ON reconciliation_decision FOR EACH ROW
    WHEN (OLD.status <> 'awaiting_approval') EXECUTE FUNCTION onceward_never();
CREATE TRIGGER rewritten AFTER UPDATE OF reason, review_reason, salt ON reconciliation_decision
    FOR EACH ROW WHEN (OLD.status = NEW.status OR OLD.reason <> NEW.reason)
    EXECUTE FUNCTION onceward_check_rewrite('reason', 'review_reason', 'salt');
CREATE TRIGGER erased BEFORE UPDATE OF replace_to ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.replace_to <> '') EXECUTE FUNCTION onceward_never();

CREATE FUNCTION reconciliation_is_owner(who text, service bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM ledger_servicerole r
        JOIN auth_user u ON u.id = r.user_id
        JOIN auth_permission p ON p.id = r.permission_id
        WHERE r.content_object_id = service AND u.username = who AND u.is_active
          AND p.codename = 'owner')
$$;

CREATE FUNCTION reconciliation_is_member(who text, service bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ledger_servicerole r
        JOIN auth_user u ON u.id = r.user_id
        JOIN auth_permission p ON p.id = r.permission_id
        WHERE r.content_object_id = service AND u.username = who AND u.is_active
          AND p.codename IN ('support', 'owner'));
END $$;

-- The provider's own word: its records, or an answer that nobody has withdrawn.
CREATE FUNCTION reconciliation_is_proven(intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION reconciliation_is_risk(action text, intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN action = 'resend_at_risk' OR action = 'replace' AND (intent.in_doubt
        OR intent.result ->> 'declared' IS NOT NULL AND NOT reconciliation_is_proven(intent));
END $$;

-- Whether a finding says that it arrived. No later finding lifts that: only its withdrawal, or
-- an owner's reopening of the row.
CREATE FUNCTION reconciliation_is_found_accepted(intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM reconciliation_evidence e WHERE intent_id = intent.id
           AND NOT EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = e.id)
           AND (several_matches OR finding = 'accepted' AND NOT EXISTS (
               SELECT FROM reconciliation_decision WHERE intent_id = intent.id AND action = 'reopen'
                  AND status = 'applied' AND decided_at >= e.recorded_at)));
END $$;

-- Whether nothing but comments, which its approver has read, came after a request's version.
CREATE FUNCTION reconciliation_is_current(seen int, intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF seen >= intent.version THEN
        RETURN seen = intent.version;
    END IF;
    RETURN intent.version - seen = (
        SELECT count(DISTINCT version) FROM ledger_history WHERE intent_id = intent.id
           AND event = 'commented' AND version BETWEEN seen + 1 AND intent.version);
END $$;

-- Whoever holds the row now.
CREATE FUNCTION reconciliation_holder(own uuid, before bigint) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT decided_by FROM reconciliation_decision
            WHERE intent_id = own AND action = 'hold' AND id IS DISTINCT FROM before
              AND EXISTS (SELECT FROM reconciliation_case
                          WHERE intent_id = own AND held_until > clock_timestamp())
            ORDER BY id DESC LIMIT 1);
END $$;

-- After a rejection or someone else's hold, a send takes an owner.
CREATE FUNCTION reconciliation_is_kept_from(who text, own uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM reconciliation_case WHERE intent_id = own AND rejected_by <> '')
        OR coalesce(reconciliation_holder(own, NULL) <> who, false);
END $$;

CREATE FUNCTION reconciliation_check_withdrawal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.reason = '' OR NOT EXISTS (
        SELECT FROM reconciliation_evidence e JOIN ledger_intent i ON i.id = e.intent_id
        WHERE e.id = NEW.evidence_id AND origin IN ('person', 'import')
          AND reconciliation_is_member(NEW.withdrawn_by, i.service_id)
          AND EXISTS (SELECT FROM ledger_history WHERE intent_id = i.id
                         AND event = 'evidence_withdrawn' AND detail -> 'evidence' = to_jsonb(e.id)))
    THEN
        PERFORM onceward_refuse('only a member withdraws, only a person''s word, and on record');
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON reconciliation_withdrawal
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION reconciliation_check_withdrawal();

-- What the row's record allows. A request must pass it when it is made, and again when approved.
CREATE FUNCTION reconciliation_check_step() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    intent ledger_intent;
    step reconciliation_evidence;
    is_resend boolean := NEW.action IN ('replay', 'resend_at_risk');
BEGIN
    SELECT * INTO intent FROM ledger_intent WHERE id = NEW.intent_id;
    SELECT * INTO step FROM reconciliation_evidence WHERE id = NEW.evidence_id;
    IF NOT reconciliation_is_current(NEW.version, intent) THEN
        PERFORM onceward_refuse('a decision names the row''s current version');
    ELSIF (NEW.evidence_id IS NOT NULL OR reconciliation_is_risk(NEW.action, intent))
        AND (step.intent_id, step.after_attempt) IS DISTINCT FROM (intent.id, intent.attempt_count)
    THEN
        PERFORM onceward_refuse('a decision cites evidence recorded after the latest attempt');
    ELSIF step.id <= intent.disregard_evidence_through OR step.resemblance = 'out_of_sight'
        OR EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = step.id) THEN
        PERFORM onceward_refuse('a decision cites evidence that still counts');
    ELSIF (NEW.action = 'mark_accepted' AND step.finding <> 'accepted')
        OR (NEW.action = 'mark_failed' AND step.finding <> 'not_accepted')
        OR ((is_resend OR NEW.action IN ('mark_failed', 'replace')) AND intent.state <> 'accepted'
            AND reconciliation_is_found_accepted(intent)) THEN
        PERFORM onceward_refuse('this decision needs another finding');
    ELSIF NOT (CASE NEW.action
        WHEN 'hold' THEN intent.state <> 'in_flight' AND EXISTS (
            SELECT FROM reconciliation_case WHERE intent_id = intent.id AND closed_at IS NULL)
        WHEN 'reopen' THEN intent.state = 'accepted'
        WHEN 'release' THEN intent.state = 'queued' AND intent.awaits <> ''
        WHEN 'decline' THEN intent.state = 'queued' AND intent.awaits <> ''
        WHEN 'same_action' THEN intent.state = 'queued' AND intent.awaits = 'look_alike'
        WHEN 'mark_accepted' THEN intent.state NOT IN ('accepted', 'in_flight')
                                  AND (intent.in_doubt OR intent.cleared_through > 0)
        WHEN 'replace' THEN intent.state <> 'in_flight' AND intent.erased_at IS NULL
            AND NOT (intent.state = 'queued' AND intent.in_doubt)
            AND NOT EXISTS (SELECT FROM reconciliation_replacement WHERE original_id = intent.id)
        ELSE intent.state = 'unknown' END) THEN
        PERFORM onceward_refuse('this decision is not for a row in that state');
    ELSIF (is_resend OR NEW.action IN ('replace', 'release'))
        AND intent.expires_at <= coalesce(NEW.reviewed_at, NEW.decided_at) THEN
        PERFORM onceward_refuse('nothing is sent once it has expired');
    ELSIF is_resend AND intent.twin_hash <> '' AND EXISTS (
        SELECT FROM ledger_intent WHERE twin_hash = intent.twin_hash AND twin_hash <> ''
           AND in_doubt AND state <> 'closed' AND service_id = intent.service_id AND id <> intent.id)
    THEN
        PERFORM onceward_refuse('a resend waits until its twin is settled');
    ELSIF (NEW.decided_by, NEW.action) <> ('policy:auto_replay', 'replay')
        AND NOT reconciliation_is_member(NEW.decided_by, intent.service_id) THEN
        PERFORM onceward_refuse('only the service''s own people decide and approve');
    ELSIF NEW.status = 'awaiting_approval' AND EXISTS (
        SELECT FROM reconciliation_decision d WHERE intent_id = intent.id AND status = 'rejected'
           AND (action, replace_to) = (NEW.action, NEW.replace_to) AND reviewed_by <> NEW.decided_by
           AND NOT EXISTS (SELECT FROM reconciliation_evidence
                           WHERE intent_id = intent.id AND recorded_at > d.reviewed_at)
           AND NOT EXISTS (SELECT FROM reconciliation_decision WHERE intent_id = intent.id
                              AND id > d.id AND status IN ('applied', 'rejected')
                              AND action IN ('replay', 'resend_at_risk', 'mark_failed', 'replace')))
    THEN
        PERFORM onceward_refuse('a rejected request is made again only on new evidence');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status IN ('applied', 'awaiting_approval'))
    EXECUTE FUNCTION reconciliation_check_step();

CREATE FUNCTION reconciliation_submitters(intent ledger_intent) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN intent.caller || ARRAY(SELECT detail ->> 'made_by' FROM ledger_history
                                  WHERE intent_id = intent.id AND version = 1 AND event = 'recorded');
END $$;

-- Who must agree.
CREATE FUNCTION reconciliation_check_decision() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    intent ledger_intent;
    is_risk boolean;
BEGIN
    SELECT * INTO intent FROM ledger_intent WHERE id = NEW.intent_id;
    is_risk := reconciliation_is_risk(NEW.action, intent);
    IF NOT NEW.needs_approval AND (is_risk OR NEW.action = 'mark_failed' AND (
            SELECT origin IN ('person', 'import') FROM reconciliation_evidence
            WHERE id = NEW.evidence_id))
        AND (SELECT criticality = 'critical' FROM ledger_channel WHERE id = intent.channel_id) THEN
        PERFORM onceward_refuse('on a critical channel this takes two people');
    ELSIF (NEW.needs_approval OR is_risk OR CASE
            WHEN NEW.action = 'hold' THEN reconciliation_holder(intent.id, NEW.id) <> NEW.decided_by
            WHEN NEW.action IN ('release', 'decline', 'same_action') AND (
                intent.awaits <> 'look_alike'
                OR (SELECT criticality = 'critical' FROM ledger_channel WHERE id = intent.channel_id))
                THEN true
            WHEN NEW.action IN ('replay', 'mark_failed', 'replace', 'release')
                THEN reconciliation_is_kept_from(NEW.decided_by, intent.id)
            ELSE NEW.action = 'reopen' END)
        AND NOT reconciliation_is_owner(NEW.decided_by, intent.service_id)
        AND NOT reconciliation_is_owner(NEW.reviewed_by, intent.service_id) THEN
        PERFORM onceward_refuse('this decision takes one of the service''s owners');
    ELSIF NEW.reviewed_by <> '' AND NOT reconciliation_is_member(NEW.reviewed_by, intent.service_id)
    THEN
        PERFORM onceward_refuse('only the service''s own people decide and approve');
    ELSIF NEW.needs_approval AND ARRAY[NEW.decided_by, NEW.credential ->> 'made_by']
                              && ARRAY[NEW.reviewed_by, NEW.review_credential ->> 'made_by'] THEN
        PERFORM onceward_refuse('a credential that someone else made is not a second person');
    ELSIF NEW.action = 'release' AND intent.awaits <> 'look_alike'
        AND reconciliation_submitters(intent) && ARRAY[NEW.decided_by, NEW.credential ->> 'made_by']
    THEN
        PERFORM onceward_refuse('nobody releases past a limit what they submitted');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_people AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status = 'applied') EXECUTE FUNCTION reconciliation_check_decision();

CREATE FUNCTION reconciliation_check_permit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM reconciliation_decision d JOIN ledger_intent i ON i.id = d.intent_id
        WHERE d.id = NEW.decision_id AND i.id = NEW.intent_id AND d.status = 'applied'
          AND reconciliation_is_current(d.version, i) AND i.attempt_count = NEW.after_attempt
          AND d.action = CASE NEW.route WHEN 'replay' THEN 'replay' ELSE 'resend_at_risk' END) THEN
        PERFORM onceward_refuse('a permit needs its decision');
    ELSIF NEW.route = 'replay' AND EXISTS (
        SELECT FROM ledger_attempt a JOIN ledger_intent i ON i.id = a.intent_id
        WHERE i.id = NEW.intent_id AND a.number > i.cleared_through AND a.outcome <> 'refused'
          AND (SELECT guarantee ->> 'key_retention' FROM ledger_destination
               WHERE id = a.destination_id) IS NULL) THEN
        PERFORM onceward_refuse('a replay needs a guarantee');
    ELSIF NEW.route = 'replay' AND (ledger_twin_came_back(NEW.intent_id) IS NOT NULL OR EXISTS (
        SELECT FROM ledger_intent i JOIN ledger_intent t USING (service_id, twin_hash)
        WHERE i.id = NEW.intent_id AND i.bars_twins AND t.twin_hash <> '' AND t.id <> i.id
          AND (t.state = 'accepted' OR t.in_doubt OR t.bars_twins)
          AND t.follows IS DISTINCT FROM i.id
          AND t.settled_at > (SELECT max(at) FROM ledger_history WHERE intent_id = i.id AND (
              to_state = 'failed' OR from_state = 'failed' AND to_state = 'queued')))) THEN
        PERFORM onceward_refuse('a replay does not cover a twin under another key');
    ELSIF NEW.route = 'replay' AND (
        SELECT ledger_superseded_by(i) IS NOT NULL FROM ledger_intent i WHERE id = NEW.intent_id) THEN
        PERFORM onceward_refuse('a request that was made anew is not replayed');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT ON ledger_permit FOR EACH ROW
    EXECUTE FUNCTION reconciliation_check_permit();

CREATE FUNCTION reconciliation_check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    needed text[] := CASE NEW.state
        WHEN 'accepted' THEN '{mark_accepted}' WHEN 'failed' THEN '{mark_failed}'
        WHEN 'closed' THEN '{close, replace}' ELSE '{reopen}' END;
    is_proven boolean := reconciliation_is_proven(NEW);
BEGIN
    IF is_proven AND NEW.state = 'accepted' THEN
        RETURN NULL;
    -- Only an answer that was judged by its status alone can be withdrawn.
    ELSIF is_proven OR (OLD.state = 'accepted' AND reconciliation_is_proven(OLD) AND NOT EXISTS (
        SELECT FROM ledger_channel
        WHERE id = NEW.channel_id AND provider IN ('http', 'webhook', 'api', 'caller'))) THEN
        PERFORM onceward_refuse('the provider has proved that it accepted this');
    ELSIF NOT EXISTS (
        SELECT FROM reconciliation_decision
        WHERE intent_id = NEW.id AND action = ANY(needed) AND status = 'applied'
          AND reconciliation_is_current(version, OLD)) THEN
        PERFORM onceward_refuse('going from ' || OLD.state || ' to ' || NEW.state
                                || ' needs proof or a decision');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_transition_record AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state <> NEW.state AND ('accepted' IN (OLD.state, NEW.state)
          OR (OLD.state = 'unknown' AND NEW.state <> 'queued')))
    EXECUTE FUNCTION reconciliation_check_transition();

CREATE FUNCTION reconciliation_check_unclosing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM reconciliation_decision JOIN reconciliation_withdrawal USING (evidence_id)
        WHERE intent_id = NEW.id AND action = 'close' AND status = 'applied') THEN
        PERFORM onceward_refuse('a closed row is in doubt again only once its evidence is withdrawn');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_transition_unclosing AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state = 'closed' AND NEW.state = 'unknown')
    EXECUTE FUNCTION reconciliation_check_unclosing();

-- Only a decision ends a wait for approval, unless the row is cancelled or expires.
CREATE FUNCTION reconciliation_check_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM reconciliation_decision WHERE intent_id = NEW.id AND status = 'applied'
           AND action = CASE NEW.closed_reason WHEN 'declined' THEN 'decline'
                             WHEN 'same_action' THEN 'same_action' ELSE 'release' END
           AND reconciliation_is_current(version, OLD)) OR NEW.version <> OLD.version + 1 THEN
        PERFORM onceward_refuse('a wait for approval ends only on a decision');
    ELSIF (OLD.awaits, NEW.awaits) = ('look_alike', '')
        AND ledger_limit_passed(NEW.channel_id, NEW.caller, NEW.units, NEW.id) <> '' THEN
        PERFORM onceward_refuse('a row past one of its channel''s limits waits for approval');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_wait AFTER UPDATE OF awaits, is_second, closed_reason ON ledger_intent
    FOR EACH ROW
    WHEN (OLD.awaits NOT IN ('', NEW.awaits) OR NEW.is_second <> OLD.is_second
          OR NEW.closed_reason <> OLD.closed_reason
             AND NEW.closed_reason IN ('declined', 'same_action'))
    EXECUTE FUNCTION reconciliation_check_wait();

CREATE FUNCTION reconciliation_check_retry() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    noted ledger_history;
BEGIN
    SELECT * INTO noted FROM ledger_history
    WHERE intent_id = NEW.id AND version = NEW.version AND to_state = NEW.state;
    IF noted.event = 'presumed' THEN
        RETURN NULL;
    ELSIF reconciliation_is_found_accepted(NEW) THEN
        PERFORM onceward_refuse('nothing is retried or cancelled against a finding that it was accepted');
    ELSIF NEW.state = 'closed' THEN
        RETURN NULL;
    ELSIF NEW.refusal_was_handed THEN
        PERFORM onceward_refuse('nobody retries a refusal that its caller was handed');
    ELSIF NEW.expires_at <= transaction_timestamp() THEN
        PERFORM onceward_refuse('nothing is sent once it has expired');
    ELSIF NEW.twin_hash <> '' AND EXISTS (
        SELECT FROM ledger_intent WHERE twin_hash = NEW.twin_hash AND twin_hash <> ''
           AND in_doubt AND state <> 'closed' AND service_id = NEW.service_id) THEN
        PERFORM onceward_refuse('a retry waits until its twin is settled');
    ELSIF NOT reconciliation_is_owner(noted.actor, NEW.service_id) AND (
        reconciliation_is_kept_from(noted.actor, NEW.id)
        OR NOT reconciliation_is_member(noted.actor, NEW.service_id)) THEN
        PERFORM onceward_refuse('a retry takes a member, and an owner after a hold or a rejection');
    ELSIF ledger_is_past_budget(NEW.channel_id, NEW.caller, NEW.units, NEW.id)
        AND (NOT reconciliation_is_owner(noted.actor, NEW.service_id)
             OR noted.actor = ANY(reconciliation_submitters(NEW))) THEN
        PERFORM onceward_refuse('a retry past a budget takes an owner who did not submit it');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_transition_retry AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state = 'failed' AND NEW.state IN ('queued', 'closed'))
    EXECUTE FUNCTION reconciliation_check_retry();

-- The kind of case that the ledger's own record of a row calls for. The first that applies wins.
CREATE FUNCTION reconciliation_kind_by_record(own uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ledger_intent;
    replaced_at timestamptz;
BEGIN
    SELECT * INTO i FROM ledger_intent WHERE id = own;
    IF i.in_doubt AND i.state <> 'closed' THEN
        RETURN 'unknown';
    ELSIF i.state = 'failed' THEN
        -- A failed row bars twins while a finding says that it was accepted.
        RETURN CASE WHEN i.bars_twins OR NOT (i.refusal_was_handed
            OR EXISTS (SELECT FROM reconciliation_case
                       WHERE intent_id = own AND kind = 'failed' AND dismissed_at >= i.settled_at)
            -- A door is about to hand it over.
            OR EXISTS (SELECT FROM ledger_owedanswer
                       WHERE intent_id = own AND awaited_until > statement_timestamp()))
            THEN 'failed' END;
    ELSIF i.state = 'queued' AND i.awaits <> '' THEN
        RETURN 'approval';
    ELSIF i.state = 'queued' THEN
        -- A queued row bars twins once a person has retried it.
        RETURN CASE WHEN (SELECT provider = 'caller' FROM ledger_channel WHERE id = i.channel_id)
            AND (i.bars_twins OR i.due_at <= statement_timestamp() - interval '10 minutes' OR EXISTS (
                SELECT FROM reconciliation_case
                WHERE intent_id = own AND (kind = 'awaiting_caller' AND closed_at IS NULL
                                           OR kind = 'approval')))
            THEN 'awaiting_caller' END;
    ELSIF i.state <> 'accepted' THEN
        RETURN NULL;
    ELSIF EXISTS (
        SELECT FROM reconciliation_evidence e WHERE intent_id = own AND finding = 'not_accepted'
           AND after_attempt = i.attempt_count AND recorded_at > i.settled_at
           AND NOT EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = e.id)) THEN
        RETURN 'disputed';
    END IF;
    SELECT greatest(decided_at, reviewed_at) INTO replaced_at FROM reconciliation_decision
    WHERE id = (SELECT decision_id FROM reconciliation_replacement WHERE original_id = own);
    IF EXISTS (
        SELECT FROM ledger_history WHERE intent_id = own
           AND (event = 'undone' OR event = 'bounced' AND (
               SELECT criticality = 'critical' FROM ledger_channel WHERE id = i.channel_id))
           AND at >= greatest(i.settled_at, replaced_at, (
               SELECT dismissed_at FROM reconciliation_case WHERE intent_id = own AND kind = 'undone')))
    THEN
        RETURN 'undone';
    ELSIF replaced_at IS NULL AND EXISTS (
        SELECT FROM ledger_attempt
        WHERE intent_id = own AND outcome = 'accepted' AND refused_recipients IS NOT NULL)
        AND NOT EXISTS (SELECT FROM reconciliation_case
                        WHERE intent_id = own AND kind = 'partly_refused' AND dismissed_at IS NOT NULL)
    THEN
        RETURN 'partly_refused';
    END IF;
    RETURN NULL;
END $$;

-- The kind of case that a row needs now, if it needs a person.
CREATE FUNCTION reconciliation_case_kind(own uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(reconciliation_kind_by_record(own), (
        SELECT 'discrepancy' FROM reconciliation_discrepancy WHERE intent_id = own
           AND needs_a_case AND NOT is_retracted AND explained_at IS NULL LIMIT 1));
END $$;

CREATE FUNCTION reconciliation_check_case() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    intent uuid := to_jsonb(NEW) ->> TG_ARGV[0];
    needed text := coalesce(to_jsonb(NEW) ->> 'kind', TG_ARGV[1]);
BEGIN
    IF (CASE WHEN intent IS NULL THEN EXISTS (
        SELECT FROM reconciliation_discrepancy d JOIN reconciliation_case c ON discrepancy_id = d.id
        WHERE c.id = (to_jsonb(NEW) ->> 'id')::bigint AND closed_at IS NOT NULL
          AND NOT is_retracted AND explained_at IS NULL)
    ELSE reconciliation_case_kind(intent) = needed AND NOT EXISTS (
        SELECT FROM reconciliation_case
        WHERE intent_id = intent AND kind = needed AND closed_at IS NULL) END) THEN
        PERFORM onceward_refuse('a row in doubt needs an open case, and no case ends while it is needed');
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gate_case AFTER UPDATE ON ledger_intent
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    WHEN (NEW.state = 'unknown' AND OLD.state <> 'unknown')
    EXECUTE FUNCTION reconciliation_check_case('id', 'unknown');
CREATE CONSTRAINT TRIGGER gate_approval_case AFTER INSERT OR UPDATE OF awaits ON ledger_intent
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.awaits <> '')
    EXECUTE FUNCTION reconciliation_check_case('id', 'approval');
CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OF closed_at ON reconciliation_case
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.closed_at IS NOT NULL)
    EXECUTE FUNCTION reconciliation_check_case('intent_id');

CREATE FUNCTION reconciliation_check_dismissal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.closed_at IS NOT NULL
        OR NEW.kind NOT IN ('failed', 'undone', 'partly_refused', 'discrepancy')
        OR NEW.dismissal_reason = '' OR NOT reconciliation_is_member(NEW.dismissed_by, NEW.service_id)
    THEN
        PERFORM onceward_refuse('a member dismisses an open case of a kind that allows it, and says why');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate_dismissal AFTER UPDATE OF dismissed_at ON reconciliation_case FOR EACH ROW
    WHEN (NEW.dismissed_at IS NOT NULL) EXECUTE FUNCTION reconciliation_check_dismissal();

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_discrepancy
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON reconciliation_listing
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_notice
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER rewritten AFTER UPDATE ON reconciliation_notice FOR EACH ROW
    EXECUTE FUNCTION onceward_check_rewrite('recipient');
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON reconciliation_replacement
    EXECUTE FUNCTION onceward_never();

-- An approver signs a list, so the list cannot change afterwards.
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_planitem
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF plan_id, intent_id, version, step, place
    ON reconciliation_planitem EXECUTE FUNCTION onceward_never();
CREATE TRIGGER ended_once AFTER UPDATE ON reconciliation_planitem FOR EACH ROW
    WHEN (OLD.outcome <> 'waiting') EXECUTE FUNCTION onceward_check_rewrite('why_skipped');
CREATE FUNCTION reconciliation_check_plan_items() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM reconciliation_plan
               WHERE id IN (SELECT plan_id FROM added) AND status <> 'draft') THEN
        PERFORM onceward_refuse('a plan''s list is frozen');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT ON reconciliation_planitem REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION reconciliation_check_plan_items();

-- An outcome is listed for its callback in its own transaction. A callback's own outcome is not.
CREATE FUNCTION reconciliation_list_untold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reconciliation_untold (history_id)
    SELECT h.id FROM added h JOIN reconciliation_callback c USING (service_id)
    WHERE h.channel_id <> c.channel_id AND (h.to_state IN ('accepted', 'failed', 'closed', 'unknown')
        OR h.event IN ('undone', 'bounced')
        OR h.to_state = 'queued' AND h.from_state <> '' AND h.event NOT IN ('presumed', 'asked_about')
           AND (SELECT provider = 'caller' FROM ledger_channel WHERE id = h.channel_id));
    RETURN NULL;
END $$;
CREATE TRIGGER tell AFTER INSERT ON ledger_history REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION reconciliation_list_untold();
CREATE FUNCTION reconciliation_list_untold_routine() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM reconciliation_callback) THEN
        INSERT INTO reconciliation_untold (history_id, intent_id)
        SELECT a.accept_entry_id, a.intent_id FROM changed a JOIN earlier e USING (id)
        JOIN reconciliation_callback c
          ON c.service_id = (SELECT service_id FROM ledger_intent WHERE id = a.intent_id)
        WHERE a.accept_entry_id IS NOT NULL AND e.accept_entry_id IS NULL
          AND a.channel_id <> c.channel_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER tell AFTER UPDATE ON ledger_attempt
    REFERENCING OLD TABLE AS earlier NEW TABLE AS changed
    EXECUTE FUNCTION reconciliation_list_untold_routine();

-- 4. The hash chain

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON auditlog_logentry EXECUTE FUNCTION onceward_never();
-- Earlier releases logged a channel's settings with their secrets. Those may be encrypted.
CREATE TRIGGER rewritten AFTER UPDATE ON auditlog_logentry FOR EACH ROW
    WHEN ((to_jsonb(OLD) #- '{changes,settings}' = to_jsonb(NEW) #- '{changes,settings}'
           AND ledger_is_reencrypted(OLD.changes #>> '{settings,0}', NEW.changes #>> '{settings,0}')
           AND ledger_is_reencrypted(OLD.changes #>> '{settings,1}', NEW.changes #>> '{settings,1}')
          ) IS NOT TRUE)
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON console_seals
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON console_checkpoint
    EXECUTE FUNCTION onceward_never();

-- Each new entry is listed for sealing in its own transaction. The numbers are its `Kind`.
CREATE FUNCTION console_list(kind int, ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- As many to a row as PostgreSQL keeps in line.
    FOR start IN 1 .. cardinality(ids) BY 45 LOOP
        INSERT INTO console_unsealed (kind, entry_ids) VALUES (kind, ids[start : start + 44]);
    END LOOP;
END $$;
CREATE FUNCTION console_list_unsealed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM console_list(TG_ARGV[0]::int, ARRAY(SELECT id::text FROM added ORDER BY added.id));
    RETURN NULL;
END $$;
CREATE TRIGGER seal AFTER INSERT ON ledger_history REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(1);
CREATE TRIGGER seal AFTER INSERT ON reconciliation_evidence REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(2);
CREATE TRIGGER seal AFTER INSERT ON reconciliation_decision REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(3);
CREATE TRIGGER seal AFTER INSERT ON ledger_suppression REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(5);
CREATE TRIGGER seal AFTER INSERT ON auditlog_logentry REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(6);
CREATE TRIGGER seal AFTER INSERT ON ledger_intent REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION console_list_unsealed(7);

-- An attempt is sealed when it ends, and so is an answer that comes after that.
CREATE FUNCTION console_list_unsealed_attempts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM console_list(8, ARRAY(
        SELECT id::text FROM (SELECT id FROM changed WHERE ended_at IS NOT NULL
                              EXCEPT SELECT id FROM earlier WHERE ended_at IS NOT NULL) ended)),
            console_list(9, ARRAY(
        SELECT id::text FROM (SELECT id FROM changed WHERE answered_at <> ended_at
                              EXCEPT SELECT id FROM earlier WHERE answered_at IS NOT NULL) late));
    RETURN NULL;
END $$;
CREATE TRIGGER seal AFTER UPDATE ON ledger_attempt
    REFERENCING OLD TABLE AS earlier NEW TABLE AS changed
    EXECUTE FUNCTION console_list_unsealed_attempts();

-- An erasure's record is signed once, before it commits. Until then only its transaction sees it.
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON console_erasure EXECUTE FUNCTION onceward_never();
CREATE TRIGGER signed_once BEFORE UPDATE ON console_erasure FOR EACH ROW
    WHEN (OLD.signature <> '') EXECUTE FUNCTION onceward_never();
CREATE FUNCTION console_check_erasure() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM console_erasure WHERE signature = '') THEN
        PERFORM onceward_refuse('an erasure''s record is signed');
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON console_erasure
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION console_check_erasure();

CREATE FUNCTION console_list_unsealed_review() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM console_list(4, ARRAY[NEW.id::text]);
    RETURN NULL;
END $$;
CREATE TRIGGER seal_review AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status <> 'awaiting_approval') EXECUTE FUNCTION console_list_unsealed_review();

-- Releases up to 0.2.0 do not check the schema. One that is started after an upgrade would send by
-- its own rules and seal entries wrongly, so it may neither add to the history nor seal it. Their
-- sessions force generic plans, as later ones do, but have no name.
CREATE FUNCTION console_refuse_earlier_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE object_not_in_prerequisite_state
        USING MESSAGE = 'a newer version of Onceward has migrated this database. Run that version.';
END $$;
CREATE TRIGGER earlier_version BEFORE INSERT OR DELETE ON console_unsealed
    WHEN (coalesce(current_setting('onceward.session', true), '') = ''
          AND current_setting('plan_cache_mode') = 'force_generic_plan')
    EXECUTE FUNCTION console_refuse_earlier_version();

-- Not rules: how attempts share their destinations, and what the search index is built from.

CREATE FUNCTION ledger_destination_id(account text, address text, guarantee jsonb) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT ('x' || encode(substring(sha256(convert_to(
        jsonb_build_array(account, address, guarantee)::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint
$$;
CREATE FUNCTION ledger_add_destination(account text, address text, guarantee jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    own bigint := ledger_destination_id(account, address, guarantee);
BEGIN
    IF NOT EXISTS (SELECT FROM ledger_destination WHERE id = own) THEN
        INSERT INTO ledger_destination VALUES (own, account, address, guarantee) ON CONFLICT DO NOTHING;
    END IF;
    RETURN own;
END $$;

-- Every run of three characters, for search. Line by line, because substr counts from the start.
CREATE FUNCTION ledger_trigrams(labels text, content text) RETURNS tsvector
LANGUAGE sql IMMUTABLE PARALLEL SAFE COST 1000 AS $$
    SELECT array_to_tsvector(ARRAY(
        SELECT substr(line, generate_series(1, length(line) - 2), 3)
        FROM unnest(string_to_array(labels || E'\n' || content, E'\n')) line))
$$;
