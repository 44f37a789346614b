"""What to do about doubt.

A row in doubt gets a case, `evidence` is gathered, and `decisions` act on it, singly or in `plans`.
It imports `ledger`, and never `console`.
"""
