"""Acting on evidence. `gate` says what is allowed, and `deciding` is the one way through it.

It may import `incidents` and `cases`. It reads evidence, and never records any.
"""
