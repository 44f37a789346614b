"""A provider's export, read as people save it, as a list of records.

It may import `models`, and reads no table.
"""
