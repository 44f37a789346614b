SET CONSTRAINTS ALL IMMEDIATE;

UPDATE ledger_intent i SET disregard_evidence_through = c.disregard_evidence_through
FROM former_case c WHERE c.intent_id = i.id AND c.disregard_evidence_through > 0;

-- An alert or an inbox mail belongs to the service that it is about, which its key names.
ALTER TABLE ledger_intent DISABLE TRIGGER fixed;
UPDATE ledger_intent i SET service_id = about.service_id
FROM (SELECT id, coalesce(
          (SELECT service_id FROM reconciliation_alert
           WHERE id = substring(key FROM '^alert:(\d+)')::bigint),
          substring(key FROM '^inbox:\d+:(\d+):')::bigint) AS service_id
      FROM ledger_intent WHERE caller = 'system:alerts') about
WHERE i.id = about.id AND i.service_id <> about.service_id;
ALTER TABLE ledger_intent ENABLE TRIGGER fixed;

INSERT INTO reconciliation_case (
    kind, intent_id, service_id, channel_id, owner_id, opened_at, due_at, escalated_at,
    escalate_after, held_until, closed_at, cause, incident_id, needed_a_person, rejected_by)
SELECT 'unknown', c.intent_id, i.service_id, c.channel_id,
       CASE WHEN i.service_id = c.service_id THEN c.owner_id END, c.opened_at, c.due_at,
       c.escalated_at, c.escalate_after, c.held_until, c.closed_at, c.cause, c.incident_id,
       c.needed_a_person,
       coalesce((SELECT CASE status WHEN 'rejected' THEN reviewed_by END
                 FROM reconciliation_decision
                 WHERE intent_id = c.intent_id AND c.closed_at IS NULL
                   AND status IN ('rejected', 'applied')
                   AND action IN ('replay', 'resend_at_risk', 'mark_failed', 'replace')
                 ORDER BY id DESC LIMIT 1), '')
FROM former_case c JOIN ledger_intent i ON i.id = c.intent_id ORDER BY c.opened_at;

-- A failed row had no deadline. Its first runs from now, so that none escalates at once.
INSERT INTO reconciliation_case (
    kind, intent_id, service_id, channel_id, owner_id, opened_at, due_at, closed_at, dismissed_at,
    dismissed_by, dismissal_reason)
SELECT 'failed', f.intent_id, i.service_id, f.channel_id,
       CASE WHEN i.service_id = f.service_id THEN f.owner_id END, f.opened_at,
       coalesce(f.closed_at, now() + review_within), f.closed_at, f.dismissed_at, f.dismissed_by,
       f.reason
FROM former_failure f JOIN ledger_intent i ON i.id = f.intent_id
JOIN ledger_channel ON ledger_channel.id = f.channel_id ORDER BY f.opened_at;

DROP TABLE former_case, former_failure;

-- Stored bounces and later failures, before any callback can tell of them. They bear today's time,
-- since the chain takes a backdated entry for a forgery.
INSERT INTO ledger_history (service_id, channel_id, intent_id, version, event, actor, detail)
SELECT DISTINCT ON (i.id, event, n.recipient)
       i.service_id, i.channel_id, i.id, i.version, event,
       'provider:' || c.provider,
       jsonb_build_object('notice', n.id, 'source', n.kind, 'received_at', n.received_at)
FROM reconciliation_notice n JOIN ledger_intent i ON i.id = n.intent_id
JOIN ledger_channel c ON c.id = i.channel_id,
LATERAL (SELECT CASE WHEN n.kind IN ('refund.failed', 'payout.failed', 'email.failed') THEN 'undone'
                     WHEN n.delivery = 'bounced' THEN 'bounced' END AS event) told
WHERE i.state = 'accepted' AND event IS NOT NULL
ORDER BY i.id, event, n.recipient, n.id;

DROP TRIGGER fixed ON reconciliation_decision;
DROP TRIGGER gate ON reconciliation_decision;
DROP TRIGGER gate_retry ON ledger_intent;

CREATE TRIGGER handed_once AFTER UPDATE OF refusal_was_handed ON ledger_intent FOR EACH ROW
    WHEN (OLD.refusal_was_handed) EXECUTE FUNCTION onceward_never();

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
            WHEN NEW.state = 'failed' AND NEW.refusal_was_handed THEN NOT NEW.bars_twins
            WHEN key_from <> '[]' THEN NEW.state <> 'accepted' AND NEW.cleared_through = 0
            ELSE NEW.settled_at + interval '1 second' * (
                SELECT max((detail ->> 'repeat_within')::float8) FROM ledger_history
                WHERE intent_id = NEW.id AND event = 'key_released') <= clock_timestamp() END)) THEN
        PERFORM onceward_refuse('a key is held until its duplicate window has passed');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER kept BEFORE DELETE OR TRUNCATE ON reconciliation_case
    EXECUTE FUNCTION onceward_never();

CREATE TRIGGER fixed BEFORE UPDATE OF id, kind, intent_id, service_id, channel_id
    ON reconciliation_case EXECUTE FUNCTION onceward_never();

CREATE TRIGGER opened_once BEFORE UPDATE OF opened_at ON reconciliation_case FOR EACH ROW
    WHEN (OLD.kind = 'unknown' AND NEW.opened_at <> OLD.opened_at) EXECUTE FUNCTION onceward_never();

CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, version, action, evidence_id, reason, decided_by, decided_at, needs_approval,
    hold_until, closed_reason, plan_id, credential, corrected
    ON reconciliation_decision EXECUTE FUNCTION onceward_never();

CREATE FUNCTION reconciliation_is_risk(action text, intent ledger_intent) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN action = 'resend_at_risk' OR action = 'replace' AND (intent.in_doubt
        OR intent.result ->> 'declared' IS NOT NULL AND NOT reconciliation_is_proven(intent));
END $$;

-- Whether a finding says that it arrived. No later finding lifts that: only its withdrawal, or
-- an owner's reopening of the row.
CREATE OR REPLACE FUNCTION reconciliation_is_found_accepted(intent ledger_intent) RETURNS boolean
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
        WHEN 'mark_accepted' THEN intent.state NOT IN ('accepted', 'in_flight')
                                  AND (intent.in_doubt OR intent.cleared_through > 0)
        WHEN 'replace' THEN intent.state <> 'in_flight' AND intent.erased_at IS NULL
            AND NOT (intent.state = 'queued' AND intent.in_doubt)
            AND NOT EXISTS (SELECT FROM reconciliation_replacement WHERE original_id = intent.id)
        ELSE intent.state = 'unknown' END) THEN
        PERFORM onceward_refuse('this decision is not for a row in that state');
    ELSIF (is_resend OR NEW.action = 'replace')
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

-- Who must agree.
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
            WHEN NEW.action IN ('replay', 'mark_failed', 'replace')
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

CREATE TRIGGER gate_people AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status = 'applied') EXECUTE FUNCTION reconciliation_check_decision();

CREATE OR REPLACE FUNCTION reconciliation_check_permit() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION reconciliation_check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION reconciliation_check_retry() RETURNS trigger LANGUAGE plpgsql AS $$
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
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER gate_transition_retry AFTER UPDATE ON ledger_intent FOR EACH ROW
    WHEN (OLD.state = 'failed' AND NEW.state IN ('queued', 'closed'))
    EXECUTE FUNCTION reconciliation_check_retry();

-- The kind of case that a row needs now, if it needs a person. The first that applies wins.
CREATE FUNCTION reconciliation_case_kind(own uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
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
            OR EXISTS (SELECT FROM ledger_unanswered
                       WHERE intent_id = own AND awaited_until > statement_timestamp()))
            THEN 'failed' END;
    ELSIF i.state = 'queued' THEN
        -- A queued row bars twins once a person has retried it.
        RETURN CASE WHEN (SELECT provider = 'caller' FROM ledger_channel WHERE id = i.channel_id)
            AND (i.bars_twins OR i.due_at <= statement_timestamp() - interval '10 minutes' OR EXISTS (
                SELECT FROM reconciliation_case
                WHERE intent_id = own AND kind = 'awaiting_caller' AND closed_at IS NULL))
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
    needed text := coalesce(to_jsonb(NEW) ->> 'kind', 'unknown');
BEGIN
    IF reconciliation_case_kind(intent) = needed AND NOT EXISTS (
        SELECT FROM reconciliation_case
        WHERE intent_id = intent AND kind = needed AND closed_at IS NULL) THEN
        PERFORM onceward_refuse('a row in doubt needs an open case, and no case ends while it is needed');
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OF closed_at ON reconciliation_case
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.closed_at IS NOT NULL)
    EXECUTE FUNCTION reconciliation_check_case('intent_id');

CREATE FUNCTION reconciliation_check_dismissal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.closed_at IS NOT NULL OR NEW.kind NOT IN ('failed', 'undone', 'partly_refused')
        OR NEW.dismissal_reason = '' OR NOT reconciliation_is_member(NEW.dismissed_by, NEW.service_id)
    THEN
        PERFORM onceward_refuse('a member dismisses an open case of a kind that allows it, and says why');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER gate_dismissal AFTER UPDATE OF dismissed_at ON reconciliation_case FOR EACH ROW
    WHEN (NEW.dismissed_at IS NOT NULL) EXECUTE FUNCTION reconciliation_check_dismissal();

-- An outcome is listed for its callback in its own transaction. A callback's own outcome is not.
CREATE OR REPLACE FUNCTION reconciliation_list_untold() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reconciliation_untold (history_id)
    SELECT h.id FROM added h JOIN reconciliation_callback c USING (service_id)
    WHERE h.channel_id <> c.channel_id AND (h.to_state IN ('accepted', 'failed', 'closed', 'unknown')
        OR h.event IN ('undone', 'bounced')
        OR h.to_state = 'queued' AND h.from_state <> '' AND h.event <> 'presumed'
           AND (SELECT provider = 'caller' FROM ledger_channel WHERE id = h.channel_id));
    RETURN NULL;
END $$;

-- Work that was nobody's. The first sweep shares it out. Mail is left out after 14 days, as the
-- list of partly refused rows left it out.
WITH suspects AS (
    SELECT intent_id AS id FROM ledger_attempt
    WHERE outcome = 'accepted' AND refused_recipients IS NOT NULL
      AND ended_at > now() - interval '14 days'
    UNION SELECT intent_id FROM ledger_history
    WHERE (event = 'undone' OR event = 'bounced'
           AND (detail ->> 'received_at')::timestamptz > now() - interval '14 days')
      AND intent_id NOT IN (SELECT original_id FROM reconciliation_replacement)
    UNION SELECT intent_id FROM reconciliation_evidence WHERE finding IN ('accepted', 'not_accepted')
    UNION SELECT id FROM ledger_intent WHERE state = 'queued' AND bars_twins
)
INSERT INTO reconciliation_case (kind, intent_id, service_id, channel_id, opened_at, due_at)
SELECT kind, i.id, i.service_id, i.channel_id, now(), now() + c.review_within
FROM suspects JOIN ledger_intent i USING (id) JOIN ledger_channel c ON c.id = i.channel_id,
     reconciliation_case_kind(i.id) kind
WHERE kind IS NOT NULL
  AND NOT EXISTS (SELECT FROM reconciliation_case WHERE intent_id = i.id AND closed_at IS NULL)
ON CONFLICT (intent_id, kind) DO UPDATE SET closed_at = NULL, dismissed_at = NULL,
    dismissed_by = '', dismissal_reason = '', due_at = excluded.due_at;
