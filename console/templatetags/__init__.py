"""Filters and tags for every template.

It may import `ledger`, and no page.
"""
