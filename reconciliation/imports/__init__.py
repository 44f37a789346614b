"""A provider's activity export, read as people save it and recorded as evidence.

It may import `evidence`, `decisions` and `incidents`, and decides nothing.
"""
