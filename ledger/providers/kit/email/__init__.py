"""The email payload: its addresses, its fields, and its bytes.

It may import the kit's `provider`, and no provider itself.
"""
