"""Keeping Python's garbage collector out of the way."""

import gc


def collect_seldom() -> None:
    gc.set_threshold(20_000)


def settle() -> None:
    """Call once everything is imported, so that no request waits while all of that is collected."""
    gc.collect()
    gc.freeze()
