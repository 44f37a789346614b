"""Accounts: passwords, invitations, second factors, single sign-on, and leaving.

It may import `pages.common`, and no other page.
"""
