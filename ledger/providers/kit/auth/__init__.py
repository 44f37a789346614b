"""Credentials that are fetched and renewed: OAuth tokens, and an AWS role's keys.

It may import the rest of the kit, and no provider itself.
"""
