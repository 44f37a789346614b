"""A process that records or sends does so only on a fit database, and only on its own schema."""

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

LOOK_SECONDS = 2.0


def require(*faults: type[db.Unfit]) -> None:
    """Raises a fault of these kinds, or of any.

    From now on, this process counts an unfit database as away.
    """
    session.serving.set()
    try:
        with session.connect():
            pass
    except psycopg.Error as error:
        if isinstance(error, faults or db.Unfit):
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
        while not self.ended.wait(LOOK_SECONDS):
            try:
                # It stays connected, so that whoever would migrate sees even an idle process.
                with session.connect() as own:
                    logged = ""
                    while not self.ended.wait(LOOK_SECONDS):
                        session.check(own)
            except version.Mismatch as mismatch:
                self.mismatch = mismatch
                os.kill(os.getpid(), signal.SIGTERM)
                return
            except db.Unfit as fault:
                if logged != (logged := str(fault)):
                    logger.error("Nothing is recorded or sent, because the database %s.", fault)
            except psycopg.Error:
                # Whatever needs the database says that it is away.
                continue
