"""What processes share: notifications, memory limits, heartbeats, health and shutdown.

Nothing here carries work, so any message may be lost. It may import only `models` and `db`.
"""
