"""Keeping Python's garbage collector out of the way, and large blocks out of the heap."""

import ctypes
import gc
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def collect_seldom() -> None:
    gc.set_threshold(20_000)


def freeze() -> None:
    """Call once everything is imported, so that no request waits while all of that is collected."""
    gc.collect()
    gc.freeze()
    # Left alone, glibc raises both to fit the largest block so far, and each thread keeps its own.
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 20)
        mallopt(_M_TRIM_THRESHOLD, 4 << 20)
