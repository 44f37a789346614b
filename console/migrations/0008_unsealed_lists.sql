CREATE OR REPLACE FUNCTION console_list_unsealed() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT id FROM added ORDER BY id);
BEGIN
    -- As many to a row as PostgreSQL keeps in line.
    FOR start IN 1 .. cardinality(ids) BY 200 LOOP
        INSERT INTO console_unsealed (kind, entry_id, later_ids)
        VALUES (TG_ARGV[0]::int, ids[start], ids[start + 1 : start + 199]);
    END LOOP;
    RETURN NULL;
END $$;
