"""What a person has been told, and the menu's live counts.

It may import `common`.
"""
