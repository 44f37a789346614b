"""The audit trail, its hash chain, and evidence packs."""
