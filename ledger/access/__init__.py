"""Who may see and do what, and the one way to a payload's body.

It may import `history` and `models`, and no transition.
"""
