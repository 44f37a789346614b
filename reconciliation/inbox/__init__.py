"""Each person's inbox: `telling` writes it, `reading` shows it and `mailing` passes it on.

It may import `models`, and nothing else of `reconciliation`, so that any transition can `tell`.
"""

from reconciliation.inbox.telling import Kind, no_longer_asked, tell

__all__ = ["Kind", "no_longer_asked", "tell"]
