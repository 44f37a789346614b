"""What providers are built from: start at `provider`, then `verdict` and `guarantee`.

It may import `ledger.formats`, and nothing of Django or the database.
"""
