"""The `onceward` commands.

They may import anything, and nothing imports them.
"""
