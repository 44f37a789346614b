"""How people and programs get in: pages, the API, commands, and the processes that run them.

Its views and tasks are thin. It imports `reconciliation` and `ledger`, and nothing imports it.
"""
