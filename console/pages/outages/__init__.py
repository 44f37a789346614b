"""The worst day: channels, incidents, imports and plans.

It may import `common`, and `intent` for a decision's words.
"""
