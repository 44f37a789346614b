"""People, services and channels: one set of checks for `apply` and for the browser.

It imports no page or route.
"""
