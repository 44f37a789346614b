"""Importing an export: evidence for the rows in doubt, and a comparison with all the others.

It may import `files`, `comparisons`, `evidence`, `decisions` and `incidents`, and decides nothing.
"""
