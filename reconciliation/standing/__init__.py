"""An action's standing: what is `known` about it, and which `steps` a person may take.

Pages, the API, plans, approvals and policies read it, and add no rule. Nothing here writes.
"""
