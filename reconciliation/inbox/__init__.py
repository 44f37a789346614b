"""Each person's inbox: `telling` writes, `reading` shows, `mailing` passes on, `pruning` forgets.

It may import `models`, and nothing else of `reconciliation`, so that any transition can `tell`.
"""

from reconciliation.inbox.telling import Kind, no_longer_asked, tell

__all__ = ["Kind", "no_longer_asked", "tell"]
