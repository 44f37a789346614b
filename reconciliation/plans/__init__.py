"""Bulk plans: a frozen list, one approval, and a run in stages through the same gate.

It may import `decisions`, and has no rules of its own about a row.
"""
