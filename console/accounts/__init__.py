"""Accounts: passwords, invitations, second factors, sessions, single sign-on, and leaving.

It may import `pages.common`, and no other page.
"""
