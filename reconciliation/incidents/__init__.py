"""Cases with one cause, duplicates that happened, and the figures that describe them.

Of `reconciliation`, it may import only `models` and `errors`.
"""
