"""JSON, durations and text files, as callers and people write them.

It may import only `errors`.
"""
