"""The hash chain over history, its verification, the trail and the evidence pack.

It imports no page or route. `pack_check` travels inside each pack, so it imports nothing of ours.
"""
