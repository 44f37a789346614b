-- Record new intents with their payloads, and with history unless it is routine.
-- A submission is skipped, and missing from the result, if its key is held or a twin bars it. So is
-- one that `repeats.decide` must look at first, because an earlier row has one of its `other_keys`,
-- its key as an alias, or one of its `contents`.
WITH submitted AS (
    SELECT * FROM json_to_recordset(%(rows)s::json) AS s(
        id uuid, position int, service_id bigint, channel_id bigint, key text, body text,
        fingerprint bytea, payload_sha256 bytea, twin_hash bytea, reference text, purpose text,
        recipient text, run_id text, expires_at timestamptz, search_terms text[], follows uuid,
        is_sensitive bool, summary text, amount numeric, currency text, gist_is_content bool,
        search_labels text, search_content text, traceparent text, content_hash bytea,
        other_keys text[], contents bytea[], awaits text, resembles uuid, owed_seconds float8,
        units numeric, is_limited bool, may_state_an_amount bool)
), recorded AS (
    INSERT INTO ledger_intent (
        id, service_id, channel_id, key, fingerprint, payload_sha256, twin_hash,
        reference, purpose, recipient, run_id, caller, created_at, expires_at, follows,
        is_sensitive, summary, amount, currency, gist_is_content, traceparent, content_hash,
        awaits, resembles, units, may_state_an_amount, counted_at, entry_id, due_at)
    SELECT id, service_id, channel_id, key, fingerprint, payload_sha256,
           twin_hash, reference, purpose, recipient, run_id, %(caller)s, statement_timestamp(),
           expires_at, follows, is_sensitive, summary, amount, currency, gist_is_content,
           coalesce(traceparent, ''), content_hash, coalesce(awaits, ''), resembles, units,
           may_state_an_amount,
           CASE WHEN is_limited THEN statement_timestamp() END,
           CASE WHEN %(is_routine)s THEN nextval('ledger_history_id_seq') END,
           CASE WHEN awaits <> '' THEN '9999-01-01Z'
                ELSE statement_timestamp() - position * interval '1 microsecond' END
    FROM submitted s
    -- A repeat takes no lock, and does not wait for whoever is changing its row.
    WHERE CASE WHEN (SELECT true FROM ledger_intent
                     WHERE channel_id = s.channel_id AND key = s.key AND holds_key) THEN false
               WHEN other_keys IS NOT NULL AND (
                    SELECT true FROM unnest(other_keys) other, LATERAL (
                        SELECT FROM ledger_intent
                        WHERE channel_id = s.channel_id AND key = other AND holds_key
                        LIMIT 1) held LIMIT 1) THEN false
               WHEN contents IS NOT NULL AND (
                    SELECT true FROM unnest(contents) content, LATERAL (
                        SELECT FROM ledger_intent WHERE coalesce(content_hash, fingerprint) = content
                        LIMIT 1) alike LIMIT 1) THEN false
               WHEN contents IS NOT NULL AND twin_hash = '' AND (SELECT true FROM ledger_alias
                    WHERE channel_id = s.channel_id AND key = s.key) THEN false
               ELSE twin_hash = '' OR ledger_twin_bar(service_id, twin_hash, follows) IS NULL END
    -- One order for every writer, so that two lists of the same keys cannot deadlock.
    ORDER BY channel_id, key, id
    ON CONFLICT (channel_id, key) WHERE holds_key DO NOTHING
    RETURNING id, service_id, channel_id
), payloads AS (
    INSERT INTO ledger_payload (intent_id, body, search_terms)
    SELECT id, body, array_to_tsvector(search_terms) FROM submitted JOIN recorded USING (id)
), searchable AS (
    INSERT INTO ledger_searchtext (intent_id, channel_id, labels, content, is_indexed)
    SELECT id, s.channel_id, coalesce(search_labels, ''), coalesce(search_content, ''),
           -- Many are indexed now, which writes each once. A lone caller does not wait for that.
           (SELECT count(*) > 1 FROM submitted)
    FROM submitted s JOIN recorded USING (id)
), owed AS (
    INSERT INTO ledger_owedanswer (intent_id, awaited_until)
    SELECT id, statement_timestamp() + nullif(owed_seconds, 0) * interval '1 second'
    FROM submitted JOIN recorded USING (id) WHERE owed_seconds IS NOT NULL
), logged AS (
    INSERT INTO ledger_history (
        service_id, channel_id, intent_id, version, event, to_state, actor, detail)
    SELECT service_id, channel_id, id, 1, 'recorded', 'queued', %(caller)s, %(detail)s::jsonb
    FROM recorded WHERE NOT %(is_routine)s
)
SELECT id FROM recorded
