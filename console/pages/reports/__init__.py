"""Looking back: the dashboard, the audit trail, repeats, batches and verification.

Of the other pages, it may import only `common`.
"""
