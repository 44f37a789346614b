"""Pages for handling an outage: channels, incidents, imports, comparisons and plans.

It may import `common`, and `intent` for a decision's words.
"""
