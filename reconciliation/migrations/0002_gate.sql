-- Reconciliation's half of the gate: no way into `unknown` without a case, and none out of it
-- without its record.

CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON reconciliation_evidence
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_decision
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_case
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_incident
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF intent_id, service_id, channel_id, opened_at
    ON reconciliation_case EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, version, action, evidence_id, reason, decided_by, decided_at, needs_approval,
    hold_until, closed_reason, plan_id
    ON reconciliation_decision EXECUTE FUNCTION onceward_never();
CREATE TRIGGER reviewed_once BEFORE UPDATE OF status, reviewed_by, reviewed_at, review_reason
    ON reconciliation_decision FOR EACH ROW
    WHEN (OLD.status <> 'awaiting_approval') EXECUTE FUNCTION onceward_never();
CREATE TRIGGER erased BEFORE UPDATE OF replace_to ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.replace_to <> '') EXECUTE FUNCTION onceward_never();

CREATE FUNCTION reconciliation_is_owner(who text, service bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (
        SELECT FROM ledger_servicerole r
        JOIN auth_user u ON u.id = r.user_id
        JOIN auth_permission p ON p.id = r.permission_id
        WHERE r.content_object_id = service AND u.username = who AND p.codename = 'owner')
$$;

CREATE FUNCTION reconciliation_check_decision() RETURNS trigger LANGUAGE plpgsql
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
    is_risk := NEW.action = 'resend_at_risk' OR (NEW.action = 'replace' AND intent.in_doubt);
    IF NEW.version <> intent.version THEN
        PERFORM onceward_refuse('a decision names the row''s current version');
    ELSIF (NEW.evidence_id IS NOT NULL OR is_risk) AND (step.intent_id, step.after_attempt)
        IS DISTINCT FROM (intent.id, intent.attempt_count) THEN
        PERFORM onceward_refuse('a decision cites evidence recorded after the latest attempt');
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
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status = 'applied') EXECUTE FUNCTION reconciliation_check_decision();

CREATE FUNCTION reconciliation_check_permit() RETURNS trigger LANGUAGE plpgsql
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
        WHERE i.id = NEW.intent_id AND a.number > i.cleared_through AND a.outcome = 'unknown'
          AND a.guarantee ->> 'key_retention' IS NULL) THEN
        PERFORM onceward_refuse('a replay needs a guarantee');
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT ON ledger_permit FOR EACH ROW
    EXECUTE FUNCTION reconciliation_check_permit();

CREATE FUNCTION reconciliation_check_transition() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    needed text[] := CASE NEW.state
        WHEN 'accepted' THEN '{mark_accepted}' WHEN 'failed' THEN '{mark_failed}'
        WHEN 'closed' THEN '{close, replace}' ELSE '{reopen}' END;
    is_proven boolean := EXISTS (
        SELECT FROM ledger_attempt WHERE intent_id = NEW.id AND outcome = 'accepted');
BEGIN
    IF NOT is_proven THEN
        is_proven := EXISTS (
            SELECT FROM reconciliation_evidence WHERE intent_id = NEW.id AND finding = 'accepted'
               AND origin IN ('late_answer', 'look_up', 'event'));
    END IF;
    IF is_proven AND NEW.state = 'accepted' THEN
        RETURN NULL;
    ELSIF is_proven THEN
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
CREATE TRIGGER gate_transition_record AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state <> NEW.state AND ('accepted' IN (OLD.state, NEW.state)
          OR (OLD.state = 'unknown' AND NEW.state <> 'queued')))
    EXECUTE FUNCTION reconciliation_check_transition();

CREATE FUNCTION reconciliation_check_case() RETURNS trigger LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    intent uuid := to_jsonb(NEW) ->> TG_ARGV[0];
BEGIN
    IF (SELECT in_doubt AND state <> 'closed' FROM ledger_intent WHERE id = intent)
        AND (SELECT closed_at IS NULL FROM reconciliation_case WHERE intent_id = intent)
            IS NOT TRUE THEN
        PERFORM onceward_refuse('a row in doubt needs an open case');
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gate_case AFTER UPDATE ON ledger_intent
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW
    WHEN (NEW.state = 'unknown' AND OLD.state <> 'unknown')
    EXECUTE FUNCTION reconciliation_check_case('id');
CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OF closed_at ON reconciliation_case
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.closed_at IS NOT NULL)
    EXECUTE FUNCTION reconciliation_check_case('intent_id');

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_notice
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER erased AFTER UPDATE ON reconciliation_notice FOR EACH ROW
    EXECUTE FUNCTION onceward_only_erasure('recipient');
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON reconciliation_replacement
    EXECUTE FUNCTION onceward_never();

-- An approver signs a list, so the list cannot change afterwards.
CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_planitem
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER fixed BEFORE UPDATE OF plan_id, intent_id, version, step, place
    ON reconciliation_planitem EXECUTE FUNCTION onceward_never();
CREATE TRIGGER ended_once BEFORE UPDATE ON reconciliation_planitem FOR EACH ROW
    WHEN (OLD.outcome <> 'waiting') EXECUTE FUNCTION onceward_never();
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
    WHERE h.to_state IN ('accepted', 'failed', 'closed', 'unknown') AND h.channel_id <> c.channel_id;
    RETURN NULL;
END $$;
CREATE TRIGGER tell AFTER INSERT ON ledger_history REFERENCING NEW TABLE AS added
    EXECUTE FUNCTION reconciliation_list_untold();
