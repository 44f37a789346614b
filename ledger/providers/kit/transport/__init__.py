"""One request over one connection, within one deadline.

Of the rest of the kit, it may import only `verdict`.
"""
