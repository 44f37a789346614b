"""What to do about doubt: cases, evidence, decisions, incidents, look-ups and alerts."""
