"""Taking an action out: claim, call, answer, and the sweep for what never answered.

It may import anything else in `ledger` but its tasks.
"""
