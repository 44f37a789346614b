"""Telling people in time, through the ledger itself.

It may import `decisions` and `incidents`, and changes no row but its own messages.
"""
