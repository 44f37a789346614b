"""Each person's inbox: `notifying` writes it, and the others read, mail and prune it.

It may import `models`, and nothing else of `reconciliation`, so that any transition can `notify`.
"""

from reconciliation.inbox.notifying import Kind, no_longer_asked, notify

__all__ = ["Kind", "no_longer_asked", "notify"]
