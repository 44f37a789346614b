-- An attempt carries the provider key of the one before, whatever its insert says. The exception is
-- the retry of a failed row at a provider that would replay its own refusal, unless the row has
-- ever been in doubt: then the old key keeps a mistaken finding from making a duplicate.
CREATE FUNCTION ledger_choose_provider_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(max(key_since), 1) INTO NEW.key_since FROM ledger_attempt
    WHERE intent_id = NEW.intent_id;
    -- A caller's report is not the provider's own refusal.
    IF NEW.guarantee -> 'stores_refusals' = 'true' AND NEW.claim_sha256 = '' AND (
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

DROP TRIGGER fixed ON ledger_attempt;
CREATE TRIGGER fixed BEFORE UPDATE OF
    id, intent_id, channel_id, number, permit_id, worker, claimed_at, account, address, guarantee,
    claim_sha256, key_since
    ON ledger_attempt EXECUTE FUNCTION onceward_never();
