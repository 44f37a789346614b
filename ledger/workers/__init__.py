"""How processes wake each other, show that they are alive, and stop.

Nothing here carries work, so any message may be lost. It may import only `models` and `db`.
"""
