"""Signing in: passwords, second factors and single sign-on.

It may import `pages.common`, and no other page.
"""
