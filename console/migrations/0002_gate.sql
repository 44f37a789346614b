CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON auditlog_logentry
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON console_seal
    EXECUTE FUNCTION onceward_never();
CREATE TRIGGER kept BEFORE UPDATE OR DELETE OR TRUNCATE ON console_checkpoint
    EXECUTE FUNCTION onceward_never();

-- Each new entry is listed for sealing in its own transaction. The numbers are its `Kind`.
CREATE FUNCTION console_list_unsealed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO console_unsealed (kind, entry_id) SELECT TG_ARGV[0]::int, id FROM added ORDER BY id;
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

CREATE FUNCTION console_list_unsealed_review() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO console_unsealed (kind, entry_id) VALUES (4, NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER seal_review AFTER INSERT OR UPDATE OF status ON reconciliation_decision FOR EACH ROW
    WHEN (NEW.status <> 'awaiting_approval') EXECUTE FUNCTION console_list_unsealed_review();
