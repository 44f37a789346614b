"""Acting on evidence. Every decision is made in `deciding`, which asks `standing` what is allowed.

It may import `incidents` and `cases`. It reads evidence, and never records any.
"""
