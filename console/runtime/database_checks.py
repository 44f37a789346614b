"""Checking the database's settings, schema and keys, at a server's start and while it runs."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from console.postgresql import session, version
from ledger import db
from ledger.encryption import keyring

logger = logging.getLogger(__name__)

CHECK_SECONDS = 2.0


def require(*faults: type[db.Unusable]) -> None:
    """Raise if the database is unusable in one of these ways, or by default in any.

    From now on, this process treats an unusable database as unavailable.
    """
    session.serving.set()
    try:
        with session.connect():
            pass
    except psycopg.Error as error:
        if isinstance(error, faults or db.Unusable):
            raise


@contextmanager
def watched() -> Iterator[None]:
    """Another version's schema stops this process, as SIGTERM does. Other faults are waited out."""
    require(version.Mismatch, keyring.WrongKey)
    watch = _Watch()
    threading.Thread(target=watch.run, name="database-checks", daemon=True).start()
    try:
        yield
    finally:
        watch.ended.set()
    if watch.mismatch:
        raise watch.mismatch


class _Watch:
    def __init__(self) -> None:
        self.ended = threading.Event()
        self.mismatch: version.Mismatch | None = None

    def run(self) -> None:
        logged = ""
        while not self.ended.wait(CHECK_SECONDS):
            try:
                # It stays connected, so that whoever would migrate sees even an idle process.
                with session.connect() as own:
                    logged = ""
                    while not self.ended.wait(CHECK_SECONDS):
                        session.check(own)
            except version.Mismatch as mismatch:
                self.mismatch = mismatch
                os.kill(os.getpid(), signal.SIGTERM)
                return
            except db.Unusable as fault:
                if logged != (logged := str(fault)):
                    logger.error("Nothing is recorded or sent, because the database %s.", fault)
            except psycopg.Error:
                # Whatever needs the database says that it is unavailable.
                continue
