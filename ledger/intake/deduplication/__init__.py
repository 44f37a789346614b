"""Whether a submission is a repeat, and the rate limit on repeats. Start at `repeats`.

Of `intake`, it may import only `submissions` and `names`.
"""
