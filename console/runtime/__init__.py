"""The home, the embedded database and broker, backups, and the processes of `serve`.

The settings import `home` and `postgres`, so those two import no model. It imports no page or
route.
"""
