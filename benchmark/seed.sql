-- A ledger of as many rows as asked, over thirty days, written past the triggers because sending
-- them would take too long. The newest twentieth are unknown, and one in five of those has been
-- checked. Of the rest, one in fifty was unknown and was settled by a person, and one in two hundred
-- failed. Every row has a summary, one in two has an amount, and one in twenty was repeated.
-- Its content and history are as an earlier release left them: not encrypted, and all stored.
-- A blank line ends a step. The steps after the first can run side by side.
CREATE UNLOGGED TABLE seed AS
SELECT n, at, is_unknown, is_unknown OR mod(n, 50) = 0 AS has_case,
       NOT is_unknown AND mod(n, 200) = 7 AS is_failed, channel.id AS channel_id,
       channel.service_id, gen_random_uuid()::text AS key,
       'ORD-2026-' || lpad(n::text, 7, '0') AS reference,
       'customer' || n || '@example.com' AS recipient,
       'Quote for ' || (2 + mod(n, 9)) || ' desks' AS summary,
       support[1 + mod(n / 3, 2)] AS owner_id,
       (lpad(to_hex((extract(epoch FROM at) * 1000)::bigint), 12, '0') || '7'
        || left(md5(n::text), 19))::uuid AS id,
       '{"action":"' || n || '","note":"' || repeat('x', 200) || '"}' AS body
FROM ledger_channel channel, generate_series(1, %(rows)s) n,
     (SELECT array_agg(id) AS support FROM auth_user WHERE username ~ '^support') people,
     LATERAL (SELECT n > %(rows)s - %(unknown)s AS is_unknown, 1 - n::float8 / %(rows)s AS back) kind,
     LATERAL (SELECT now() - interval '10 minutes' - CASE WHEN is_unknown
                     THEN (%(rows)s - n)::float8 / %(unknown)s * interval '3 hours'
                     ELSE interval '3 hours' + back * interval '30 days' END AS at) past;

INSERT INTO ledger_history (
    at, service_id, channel_id, intent_id, version, event, from_state, to_state, actor, detail)
SELECT at, service_id, channel_id, id, version, event, from_state, to_state, actor, detail::jsonb
FROM seed, LATERAL (VALUES
    (true, 1, 'recorded', '', 'queued', 'token:quotes/app', '{}'),
    (true, 2, 'claimed', 'queued', 'in_flight', 'system:worker', '{"attempt": 1}'),
    (NOT (has_case OR is_failed), 3, 'accepted', 'in_flight', 'accepted', 'system:worker',
     '{"attempt": 1}'),
    (is_failed, 3, 'failed', 'in_flight', 'failed', 'system:worker', '{"attempt": 1}'),
    (has_case, 3, 'unknown', 'in_flight', 'unknown', 'system:worker', '{"attempt": 1}'),
    (has_case, 3, 'case_opened', '', '', 'system:rota', '{}'),
    (has_case AND NOT is_unknown, 4, 'decided', '', '', 'support1', '{"action": "mark_accepted"}'),
    (has_case AND NOT is_unknown, 5, 'accepted', 'unknown', 'accepted', 'support1', '{}')
) entry(applies, version, event, from_state, to_state, actor, detail)
WHERE applies;

INSERT INTO ledger_intent (
    id, service_id, channel_id, key, fingerprint, payload_sha256, twin_hash, reference, purpose,
    recipient, summary, amount, currency, run_id, caller, created_at, due_at, state, version,
    attempt_count, in_doubt, result, settled_at, may_state_an_amount)
SELECT id, service_id, channel_id, key, substr(sha256(key::bytea), 1, 15), sha256(body::bytea),
       substr(sha256(reference::bytea), 1, 15), reference,
       'quote-notification', recipient, summary,
       CASE WHEN mod(n, 2) = 0 THEN mod(n * 7919::bigint, 500000) / 100.0 END,
       CASE WHEN mod(n, 2) = 0 THEN 'GBP' ELSE '' END, '', 'token:quotes/app', at, at,
       CASE WHEN is_unknown THEN 'unknown' WHEN is_failed THEN 'failed' ELSE 'accepted' END,
       CASE WHEN has_case AND NOT is_unknown THEN 5 ELSE 3 END, 1, is_unknown,
       CASE WHEN is_failed THEN jsonb_build_object('status', 422, 'reply', '{}')
            WHEN NOT is_unknown
            THEN jsonb_build_object('status', 201, 'id', 'seed-' || n, 'reply', '{}') END,
       CASE WHEN NOT is_unknown THEN at END, false
FROM seed;

INSERT INTO ledger_payload (intent_id, body, search_terms)
SELECT id, body, array_to_tsvector(ARRAY[
    key, lower(reference), 'ord', '2026', right(reference, 7), 'quote-notification', 'quote',
    'notification', recipient, 'customer' || n, 'example.com'])
FROM seed;

INSERT INTO ledger_searchtext (intent_id, channel_id, labels, content, is_indexed)
SELECT id, channel_id, lower(reference || E'\n' || summary) || E'\n' || recipient, E'\n', true
FROM seed;

INSERT INTO ledger_attempt (
    intent_id, channel_id, number, worker, claimed_at, lease_until, destination_id,
    ended_at, answered_at, outcome, stage, status, provider_id)
SELECT id, channel_id, 1, 'seed', at, at + interval '30 seconds', 
       (SELECT ledger_add_destination('seed', 'http://seed', '{}')), at, at,
       CASE WHEN has_case THEN 'unknown' WHEN is_failed THEN 'refused' ELSE 'accepted' END,
       CASE WHEN has_case THEN 'awaiting_reply' ELSE 'answered' END,
       CASE WHEN is_failed THEN 422 WHEN NOT has_case THEN 201 END,
       CASE WHEN has_case OR is_failed THEN '' ELSE 'seed-' || n END
FROM seed;

INSERT INTO reconciliation_case (
    kind, intent_id, service_id, channel_id, owner_id, cause, opened_at, due_at, closed_at,
    needed_a_person)
SELECT 'unknown', id, service_id, channel_id, owner_id, 'no_answer', at, at + interval '1 day',
       CASE WHEN NOT is_unknown THEN at + mod(n, 59) * interval '1 minute' END, NOT is_unknown
FROM seed WHERE has_case;

INSERT INTO reconciliation_case (
    kind, intent_id, service_id, channel_id, owner_id, opened_at, due_at)
SELECT 'failed', id, service_id, channel_id, owner_id, at, at + interval '1 day'
FROM seed WHERE is_failed;

INSERT INTO reconciliation_inboxentry (
    person_id, service_id, kind, "by", text, noun, count, intent_id, list_path, at, read_at)
SELECT owner_id, service_id, 'assigned', 'system:rota', '', 'case', 1, id, '', at,
       CASE WHEN NOT is_unknown THEN at END
FROM seed WHERE mod(n, 50) = 0;

WITH found AS (
    INSERT INTO reconciliation_evidence (
        intent_id, after_attempt, finding, origin, source, note, provider_id, several_matches,
        recorded_by, recorded_at)
    SELECT id, 1, CASE WHEN is_unknown THEN 'nothing_found' ELSE 'accepted' END, 'person', 'The log',
           '', CASE WHEN is_unknown THEN '' ELSE 'seed-' || n END, false, 'support1', at
    FROM seed WHERE has_case AND mod(n, 5) = 0
    RETURNING *)
INSERT INTO reconciliation_decision (
    intent_id, version, action, evidence_id, reason, decided_by, decided_at, needs_approval,
    closed_reason, replace_to, status, reviewed_by, review_reason)
SELECT intent_id, 4, 'mark_accepted', id, 'It arrived.', 'support1', recorded_at, false, '', '',
       'applied', '', ''
FROM found WHERE finding = 'accepted';

INSERT INTO ledger_suppression (
    intent_id, service_id, channel_id, at, caller, run_id, outcome, next_action, returned_sha256)
SELECT id, service_id, channel_id, at, 'token:quotes/app', '', 'accepted', 'none', ''
FROM seed WHERE mod(n, 20) = 0;
