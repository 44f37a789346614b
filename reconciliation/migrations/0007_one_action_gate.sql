-- A channel that a removed callback left behind still holds the signing secret.
UPDATE ledger_channel c SET is_reserved = true
WHERE id IN (SELECT channel_id FROM reconciliation_callback)
   OR name LIKE '%-callbacks' AND provider = 'webhook' AND EXISTS (
       SELECT FROM ledger_intent WHERE channel_id = c.id AND caller = 'system:callbacks');

-- Tie each step to the import that recorded it. The column is not among those that are sealed.
SET CONSTRAINTS ALL IMMEDIATE;
ALTER TABLE reconciliation_evidence DISABLE TRIGGER kept;
UPDATE reconciliation_evidence e SET file_id = (
    SELECT f.id FROM reconciliation_import f JOIN ledger_intent i USING (channel_id)
    WHERE i.id = e.intent_id AND f.applied_at >= e.recorded_at
      AND e.source = f.filename || ' (SHA-256 ' || f.sha256 || ')'
    ORDER BY f.applied_at LIMIT 1)
WHERE origin = 'import';
ALTER TABLE reconciliation_evidence ENABLE TRIGGER kept;

-- The gate. docs/gate.sql has all of it, with the reasons.

CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON reconciliation_withdrawal
    EXECUTE FUNCTION onceward_never();

DROP TRIGGER fixed ON reconciliation_decision;
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, version, action, evidence_id, reason, decided_by, decided_at, needs_approval,
    hold_until, closed_reason, plan_id, credential
    ON reconciliation_decision EXECUTE FUNCTION onceward_never();

DROP TRIGGER reviewed_once ON reconciliation_decision;
CREATE TRIGGER reviewed_once BEFORE UPDATE OF
    status, reviewed_by, reviewed_at, review_reason, review_credential
    ON reconciliation_decision FOR EACH ROW
    WHEN (OLD.status <> 'awaiting_approval') EXECUTE FUNCTION onceward_never();

CREATE OR REPLACE FUNCTION reconciliation_is_owner(who text, service bigint) RETURNS boolean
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

CREATE FUNCTION reconciliation_is_proven(intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF EXISTS (SELECT FROM ledger_attempt WHERE intent_id = intent.id AND outcome = 'accepted'
                  AND number > intent.withdrawn_through) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM reconciliation_evidence WHERE intent_id = intent.id
                      AND finding = 'accepted' AND origin IN ('look_up', 'event'));
END $$;

CREATE FUNCTION reconciliation_is_found_accepted(intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT bool_or(several_matches) OR (array_agg(finding ORDER BY e.id DESC) FILTER (
            WHERE after_attempt = intent.attempt_count AND e.id > c.disregard_evidence_through
              AND (origin = 'person' OR finding = 'accepted'
                   OR (finding = 'not_accepted' AND origin <> 'import'))))[1] = 'accepted'
        FROM reconciliation_evidence e JOIN reconciliation_case c USING (intent_id)
        WHERE intent_id = intent.id
          AND NOT EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = e.id)) IS TRUE;
END $$;

CREATE FUNCTION reconciliation_check_withdrawal() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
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

CREATE OR REPLACE FUNCTION reconciliation_check_decision() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    intent ledger_intent;
    step reconciliation_evidence;
    is_critical boolean;
    is_risk boolean;
BEGIN
    SELECT * INTO intent FROM ledger_intent WHERE id = NEW.intent_id;
    SELECT * INTO step FROM reconciliation_evidence WHERE id = NEW.evidence_id;
    SELECT criticality = 'critical' INTO is_critical FROM ledger_channel WHERE id = intent.channel_id;
    is_risk := NEW.action = 'resend_at_risk' OR (NEW.action = 'replace' AND (intent.in_doubt
        OR (intent.result ->> 'declared' IS NOT NULL AND NOT reconciliation_is_proven(intent))));
    IF NEW.version <> intent.version THEN
        PERFORM onceward_refuse('a decision names the row''s current version');
    ELSIF (NEW.evidence_id IS NOT NULL OR is_risk) AND (step.intent_id, step.after_attempt)
        IS DISTINCT FROM (intent.id, intent.attempt_count) THEN
        PERFORM onceward_refuse('a decision cites evidence recorded after the latest attempt');
    ELSIF EXISTS (SELECT FROM reconciliation_withdrawal WHERE evidence_id = step.id) OR EXISTS (
        SELECT FROM reconciliation_case
        WHERE intent_id = intent.id AND step.id <= disregard_evidence_through) THEN
        PERFORM onceward_refuse('a decision cites evidence that still counts');
    ELSIF NEW.action IN ('replay', 'resend_at_risk', 'mark_failed')
        AND (step.finding = 'accepted' OR reconciliation_is_found_accepted(intent)) THEN
        PERFORM onceward_refuse('this decision needs another finding');
    ELSIF (NEW.action = 'mark_accepted' AND step.finding <> 'accepted')
        OR (NEW.action = 'mark_failed' AND step.finding <> 'not_accepted') THEN
        PERFORM onceward_refuse('this decision needs another finding');
    ELSIF is_critical AND NOT NEW.needs_approval AND (is_risk
        OR (NEW.action = 'mark_failed' AND step.origin IN ('person', 'import'))) THEN
        PERFORM onceward_refuse('on a critical channel this takes two people');
    ELSIF (NEW.needs_approval OR is_risk OR NEW.action = 'reopen')
        AND NOT reconciliation_is_owner(NEW.decided_by, intent.service_id)
        AND NOT reconciliation_is_owner(NEW.reviewed_by, intent.service_id) THEN
        PERFORM onceward_refuse('this decision takes one of the service''s owners');
    ELSIF (NEW.decided_by, NEW.action) <> ('policy:auto_replay', 'replay')
        AND NOT reconciliation_is_member(NEW.decided_by, intent.service_id)
        OR NEW.reviewed_by <> '' AND NOT reconciliation_is_member(NEW.reviewed_by, intent.service_id)
    THEN
        PERFORM onceward_refuse('only the service''s own people decide and approve');
    ELSIF NEW.needs_approval AND ARRAY[NEW.decided_by, NEW.credential ->> 'made_by']
                              && ARRAY[NEW.reviewed_by, NEW.review_credential ->> 'made_by'] THEN
        PERFORM onceward_refuse('a credential that someone else made is not a second person');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION reconciliation_check_permit() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM reconciliation_decision d JOIN ledger_intent i ON i.id = d.intent_id
        WHERE d.id = NEW.decision_id AND i.id = NEW.intent_id AND d.status = 'applied'
          AND d.version = i.version AND i.attempt_count = NEW.after_attempt
          AND d.action = CASE NEW.route WHEN 'replay' THEN 'replay' ELSE 'resend_at_risk' END) THEN
        PERFORM onceward_refuse('a permit needs its decision');
    ELSIF NEW.route = 'replay' AND EXISTS (
        SELECT FROM ledger_attempt a JOIN ledger_intent i ON i.id = a.intent_id
        WHERE i.id = NEW.intent_id AND a.number > i.cleared_through AND a.outcome <> 'refused'
          AND a.guarantee ->> 'key_retention' IS NULL) THEN
        PERFORM onceward_refuse('a replay needs a guarantee');
    ELSIF NEW.route = 'replay' AND (ledger_twin_came_back(NEW.intent_id) IS NOT NULL OR EXISTS (
        SELECT FROM ledger_intent i JOIN ledger_intent t USING (service_id, twin_hash)
        WHERE i.id = NEW.intent_id AND i.bars_twins AND t.twin_hash <> '' AND t.id <> i.id
          AND (t.state = 'accepted' OR t.in_doubt OR t.bars_twins)
          AND t.follows IS DISTINCT FROM i.id
          AND t.settled_at > (SELECT max(at) FROM ledger_history WHERE intent_id = i.id AND (
              to_state = 'failed' OR from_state = 'failed' AND to_state = 'queued')))) THEN
        PERFORM onceward_refuse('a replay does not cover a twin under another key');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION reconciliation_check_transition() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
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
        WHERE intent_id = NEW.id AND version = OLD.version AND action = ANY(needed)
          AND status = 'applied') THEN
        PERFORM onceward_refuse('going from ' || OLD.state || ' to ' || NEW.state
                                || ' needs proof or a decision');
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION reconciliation_check_retry() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF reconciliation_is_found_accepted(NEW) AND NOT EXISTS (
        SELECT FROM ledger_history
        WHERE intent_id = NEW.id AND version = NEW.version AND event = 'presumed') THEN
        PERFORM onceward_refuse('nothing is retried against a finding that it was accepted');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER gate_retry AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state = 'failed' AND NEW.state = 'queued' AND NEW.cleared_through > 0)
    EXECUTE FUNCTION reconciliation_check_retry();
