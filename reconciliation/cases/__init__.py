"""Work for people, of every kind: `opening` says which rows need it, and `owning` whose it is.

It may import `standing` and `inbox`.
"""
