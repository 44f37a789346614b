"""Where admins manage people, services, channels and tokens.

Of the other pages, it may import only `common`.
"""
