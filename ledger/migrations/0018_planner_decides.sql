-- The gate's functions leave their plans to PostgreSQL. No rule changes.
ALTER FUNCTION onceward_only_erasure RESET enable_seqscan;
ALTER FUNCTION ledger_remove_payload RESET enable_seqscan;
ALTER FUNCTION ledger_check_erasure RESET enable_seqscan;
ALTER FUNCTION ledger_twin_bar RESET enable_seqscan;
ALTER FUNCTION ledger_twin_came_back RESET enable_seqscan;
ALTER FUNCTION ledger_twin_is_clear RESET enable_seqscan;
ALTER FUNCTION ledger_stand_in RESET enable_seqscan;
ALTER FUNCTION ledger_check_new_intent RESET enable_seqscan;
ALTER FUNCTION ledger_check_transition RESET enable_seqscan;
ALTER FUNCTION ledger_check_new_attempt RESET enable_seqscan;
