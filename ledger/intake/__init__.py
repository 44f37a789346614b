"""Taking an action in: checking it, recording it once, and answering its repeats.

It may import the ledger's shared rules, `access`, `workers` and `formats`, and never `sending`.
"""
