"""Finding out what happened: people's findings and attachments, look-ups, and providers' events.

New evidence voids pending decisions, so it may import `decisions`, `incidents` and `cases`.
"""
