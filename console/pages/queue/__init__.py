"""The queue: its views, filters, search and bulk actions.

It may import `common`, and `intent` for a row's words.
"""
