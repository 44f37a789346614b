-- The gate's functions leave their plans to PostgreSQL. No rule changes.
ALTER FUNCTION reconciliation_is_proven RESET enable_seqscan;
ALTER FUNCTION reconciliation_is_found_accepted RESET enable_seqscan;
ALTER FUNCTION reconciliation_check_withdrawal RESET enable_seqscan;
ALTER FUNCTION reconciliation_check_decision RESET enable_seqscan;
ALTER FUNCTION reconciliation_check_permit RESET enable_seqscan;
ALTER FUNCTION reconciliation_check_transition RESET enable_seqscan;
ALTER FUNCTION reconciliation_check_case RESET enable_seqscan;
