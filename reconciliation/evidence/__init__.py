"""Finding out what happened: people's findings, look-ups, and providers' events.

New evidence unsettles what was decided, so it may import `decisions`, `incidents` and `cases`.
"""
