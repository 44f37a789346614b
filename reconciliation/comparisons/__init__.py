"""Comparing a provider's records with the ledger in both directions, from a file or its API.

It may import `files`, `evidence` and `cases`. Only `recording` and `daily` write.
"""
