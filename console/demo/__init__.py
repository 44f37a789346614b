"""Sample data, made by real sends to a provider on loopback.

It may import `config` and `runtime`, and no page or route.
"""
