"""A row in plain words: its standing, what happened, each decision, and the customer's version.

It has no view or form, and imports nothing else of `intent`.
"""
