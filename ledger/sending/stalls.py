"""Claims that keep failing, so that a channel which cannot send does not look idle."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import psycopg
from django.db import Error
from django.db.models import QuerySet
from django.db.models.functions import Now

from ledger import db
from ledger.errors import Refusal
from ledger.models import Flow, Stall

logger = logging.getLogger(__name__)

# Fewer may be chance, such as a deadlock.
FAILURES_IN_A_ROW = 3
# A worker polls a channel with due rows each second, so a fault that stands is met sooner.
QUIET = timedelta(minutes=1)


def current() -> QuerySet[Stall]:
    stalls = Stall.objects.filter(failures__gte=FAILURES_IN_A_ROW, last_at__gt=Now() - QUIET)
    return stalls.select_related("channel").order_by("channel__name")


@contextmanager
def recording_failures(channel_id: int) -> Iterator[None]:
    """Around a claim's whole transaction, so that its failure is recorded after the rollback."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        _record(channel_id, error)
        raise


def clear(flow: Flow) -> None:
    """In the transaction of a claim that took a row."""
    if flow.has_stalled:
        Stall.objects.filter(channel=flow.channel_id).delete()


def _record(channel_id: int, error: Exception) -> None:
    # The error's own text may quote a payload, so only its kind is kept.
    cause = type(error).__name__
    if isinstance(origin := error.__cause__, psycopg.Error) and origin.sqlstate:
        cause = f"PostgreSQL's error {origin.sqlstate}, {type(origin).__name__}"
    elif isinstance(error, db.UNAVAILABLE):
        # With no connection nothing can be written, and the health check says so.
        return
    try:
        db.run("count_failed_claim", channel_id=channel_id, cause=cause, quiet=QUIET)
    except Error as another:
        logger.warning("A failed claim could not be recorded: %s", type(another).__name__)
