"""How processes wake each other, share their memory, show that they are well, and stop.

Nothing here carries work, so any message may be lost. It may import only `models` and `db`.
"""
