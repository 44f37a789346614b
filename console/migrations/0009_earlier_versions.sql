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
