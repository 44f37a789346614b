"""Work for people, of every kind: `opening` says which rows need it, and `owning` whose it is.

`comments` is what they say to each other. It may import `standing` and `inbox`.
"""
