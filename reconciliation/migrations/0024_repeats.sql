DROP TRIGGER fixed ON ledger_intent;
DROP TRIGGER release_twins ON ledger_intent;
DROP TRIGGER gate_case ON ledger_intent;

CREATE FUNCTION ledger_is_system(actor text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT starts_with(actor, 'system:')
$$;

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

CREATE OR REPLACE FUNCTION ledger_stand_in(own ledger_intent, even_failed boolean) RETURNS uuid
LANGUAGE plpgsql AS $$
BEGIN
    IF own.twin_hash = '' THEN
        RETURN (SELECT id FROM ledger_intent
                WHERE service_id = own.service_id AND id > own.id
                  AND left(coalesce(content_hash, fingerprint), 16)
                      = left(coalesce(own.content_hash, own.fingerprint), 16)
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

CREATE OR REPLACE FUNCTION ledger_check_new_intent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (NEW.state, NEW.version, NEW.attempt_count, NEW.cleared_through, NEW.in_doubt, NEW.holds_key)
        <> ('queued', 1, 0, 0, false, true) OR NEW.result IS NOT NULL
        OR NEW.withdrawn_through <> 0 OR NEW.is_second THEN
        PERFORM onceward_refuse('a new intent must be queued and untried');
    ELSIF NOT EXISTS (
        SELECT FROM ledger_payload WHERE intent_id = NEW.id
           AND encode(sha256(convert_to(body, 'UTF8')), 'hex') = NEW.payload_sha256) THEN
        PERFORM onceward_refuse('a new intent needs the payload that its hash names');
    ELSIF NOT EXISTS (SELECT FROM ledger_history WHERE intent_id = NEW.id AND version = 1) THEN
        PERFORM onceward_refuse('a new intent needs its history');
    ELSIF NOT ledger_is_system(NEW.caller)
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

CREATE OR REPLACE FUNCTION ledger_check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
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
    END IF;

    IF NEW.version <> OLD.version + 1 OR NOT EXISTS (
        SELECT FROM ledger_history
        WHERE intent_id = NEW.id AND version = NEW.version AND to_state = NEW.state) THEN
        PERFORM onceward_refuse('a transition raises the version and needs its history');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION reconciliation_check_step() RETURNS trigger LANGUAGE plpgsql AS $$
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
    ELSIF step.id <= intent.disregard_evidence_through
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

CREATE OR REPLACE FUNCTION reconciliation_check_decision() RETURNS trigger LANGUAGE plpgsql AS $$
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
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION reconciliation_check_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM reconciliation_decision WHERE intent_id = NEW.id AND status = 'applied'
           AND action = CASE NEW.closed_reason WHEN 'declined' THEN 'decline'
                             WHEN 'same_action' THEN 'same_action' ELSE 'release' END
           AND reconciliation_is_current(version, OLD)) OR NEW.version <> OLD.version + 1 THEN
        PERFORM onceward_refuse('a wait for approval ends only on a decision');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION reconciliation_case_kind(own uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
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

CREATE OR REPLACE FUNCTION reconciliation_check_case() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    intent uuid := to_jsonb(NEW) ->> TG_ARGV[0];
    needed text := coalesce(to_jsonb(NEW) ->> 'kind', TG_ARGV[1]);
BEGIN
    IF reconciliation_case_kind(intent) = needed AND NOT EXISTS (
        SELECT FROM reconciliation_case
        WHERE intent_id = intent AND kind = needed AND closed_at IS NULL) THEN
        PERFORM onceward_refuse('a row in doubt needs an open case, and no case ends while it is needed');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION reconciliation_list_untold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reconciliation_untold (history_id)
    SELECT h.id FROM added h JOIN reconciliation_callback c USING (service_id)
    WHERE h.channel_id <> c.channel_id AND (h.to_state IN ('accepted', 'failed', 'closed', 'unknown')
        OR h.event IN ('undone', 'bounced')
        OR h.to_state = 'queued' AND h.from_state <> '' AND h.event NOT IN ('presumed', 'asked_about')
           AND (SELECT provider = 'caller' FROM ledger_channel WHERE id = h.channel_id));
    RETURN NULL;
END $$;

CREATE TRIGGER fixed BEFORE UPDATE OF
    id, service_id, channel_id, key, fingerprint, content_hash, payload_sha256, twin_hash,
    reference, purpose, run_id, caller, created_at, expires_at, follows, is_sensitive
    ON ledger_intent EXECUTE FUNCTION onceward_never();

CREATE TRIGGER release_twins AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN ((OLD.state <> NEW.state OR OLD.awaits <> NEW.awaits)
          AND NEW.twin_hash <> '' AND NEW.state <> 'in_flight'
          AND (NOT NEW.in_doubt OR NEW.state = 'closed'))
    EXECUTE FUNCTION ledger_release_twins();

CREATE TRIGGER gate_wait AFTER UPDATE OF awaits, is_second, closed_reason ON ledger_intent
    FOR EACH ROW
    WHEN (OLD.awaits NOT IN ('', NEW.awaits) OR NEW.is_second <> OLD.is_second
          OR NEW.closed_reason <> OLD.closed_reason
             AND NEW.closed_reason IN ('declined', 'same_action'))
    EXECUTE FUNCTION reconciliation_check_wait();

CREATE CONSTRAINT TRIGGER gate_case AFTER UPDATE ON ledger_intent
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    WHEN (NEW.state = 'unknown' AND OLD.state <> 'unknown')
    EXECUTE FUNCTION reconciliation_check_case('id', 'unknown');

CREATE CONSTRAINT TRIGGER gate_approval_case AFTER INSERT OR UPDATE OF awaits ON ledger_intent
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.awaits <> '')
    EXECUTE FUNCTION reconciliation_check_case('id', 'approval');
