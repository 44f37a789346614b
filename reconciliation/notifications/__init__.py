"""Messages that Onceward sends as intents: `routes` to people, and `callbacks` to programs.

Of `reconciliation`, it may import only `models`.
"""
