"""Sending an intent: claim, call, answer, and the sweep for attempts that never answered.

It may import anything else in `ledger` but its tasks.
"""
