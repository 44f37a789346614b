"""Per-process caches for the rows that every submission reads, such as its channel.

It may import only `models` and `db`.
"""
