"""A silent worker cannot report itself, so the schedule process does, and sends the message too."""

import logging
import threading

from ledger import db
from ledger.sending import dispatch
from ledger.states import State
from ledger.workers import heartbeats, shutdown
from reconciliation.alerts import raising
from reconciliation.models import Alert, PagerDutyAlert

logger = logging.getLogger(__name__)

EVERY_SECONDS = 10


def start() -> threading.Thread:
    """It ends once `shutdown.stopping` is set and its open calls are written."""
    thread = threading.Thread(target=_watch, name="watchdog")
    thread.start()
    return thread


def check() -> None:
    if heartbeats.read().silent:
        raising.check()
        unsent = Alert.objects.filter(resolved_at=None, message__state=State.QUEUED)
        paged = PagerDutyAlert.objects.filter(message__state=State.QUEUED).values_list(
            "message__channel"
        )
        for (channel_id,) in unsent.values_list("message__channel").union(paged):
            dispatch.drain(channel_id)


def _watch() -> None:
    # Workers that start with this process get time to be heard.
    wait = heartbeats.SILENT_AFTER.total_seconds()
    while not shutdown.stopping.wait(wait):
        wait = EVERY_SECONDS
        try:
            check()
        except Exception as error:
            logger.warning("The watchdog could not look: %s", type(error).__name__)
        db.release()
