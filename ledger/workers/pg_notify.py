"""PostgreSQL's LISTEN and NOTIFY. One may be lost, so nothing may depend on it."""

import logging
import time
from collections.abc import Iterator

import psycopg
from django.db import connection

from ledger import db

logger = logging.getLogger(__name__)

WORK, OUTCOMES = "onceward_work", "onceward_outcome"


def send(topic: str, payload: str) -> None:
    db.run("notify", topic=topic, payload=payload)


def receive(topic: str, *, quiet_seconds: float) -> Iterator[str | None]:
    """Payloads, for as long as they are asked for. None says that some may have been missed.

    None also comes after `quiet_seconds`, so that the caller can stop.
    """
    while True:
        try:
            with psycopg.connect(
                **connection.get_connection_params(), autocommit=True
            ) as listening:
                while True:
                    # Repeated, since running a statement detects a dead connection.
                    listening.execute(f"LISTEN {topic}")
                    yield None
                    yield from (
                        notification.payload
                        for notification in listening.notifies(timeout=quiet_seconds)
                    )
        except psycopg.Error as error:
            logger.warning("Cannot listen to %s: %s", topic, type(error).__name__)
            time.sleep(1)
            yield None
