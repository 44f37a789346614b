"""What happened: channels, intents, attempts, permits and history.

An action comes in through `intake` and goes out through `sending`. The modules here are the rules
that both share. Nothing here imports `reconciliation` or `console`.
"""
