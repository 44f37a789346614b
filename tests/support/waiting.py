import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import db


def eventually(condition, seconds=60):
    """Wait for something to become true. The limit only ends a test that would otherwise hang."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "it never happened"
        time.sleep(0.03)
    return value


def together(count, action):
    """Run `action(index)` in this many threads from a start barrier."""
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        try:
            return action(index)
        finally:
            db.release()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and nothing may be skipped in CI")
    pytest.skip(f"{what} is not installed")


def program(*names):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/lib/rabbitmq/bin"])
    return next(filter(None, (shutil.which(n, path=path) for n in names)), None) or missing(
        names[0]
    )
